//go:build unix

package sql_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// startPostgres starts a server that listens only on a socket in a temporary
// folder, and returns its connection string.
func startPostgres(t *testing.T) string {
	bin := postgresBin(t)
	dir := must(os.MkdirTemp("", "pg")) // t.TempDir is too long for a socket, and closed to other users
	t.Cleanup(func() { check(os.RemoveAll(dir)) })
	owner := unprivileged(dir)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append([]string{"-D", filepath.Join(dir, "data")}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"LC_ALL=C"}, &syscall.SysProcAttr{Credential: owner}
		return cmd
	}

	if out, err := command("initdb", "--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	// The tests kill clients and never the server, so it need not sync.
	server := command("postgres", "-k", dir, "-c", "listen_addresses=", "-c", "fsync=off")
	log := must(server.StderrPipe())
	check(server.Start())
	t.Cleanup(func() {
		check(server.Process.Signal(syscall.SIGINT))
		check(server.Wait())
	})

	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(log, &said)); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready to accept connections") {
			go func() { _, _ = io.Copy(io.Discard, log) }() // a full pipe would stall the server
			return fmt.Sprintf("host=%s port=5432 user=test dbname=postgres sslmode=disable", dir)
		}
	}
	t.Fatalf("postgres did not start:\n%s", &said)
	return ""
}

func postgresBin(t *testing.T) string {
	found := must(filepath.Glob("/usr/lib/postgresql/*/bin/initdb"))
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		const why = "no initdb on PATH or in /usr/lib/postgresql/*/bin: install PostgreSQL"
		if os.Getenv("CI") == "true" {
			t.Fatal(why)
		}
		fmt.Fprintln(os.Stderr, "SKIPPED: SQLStore was NOT tested on PostgreSQL:", why)
		t.Skip(why)
	}
	return filepath.Dir(must(filepath.EvalSymlinks(found[len(found)-1])))
}

// unprivileged gives dir to the user that the server must run as, since it
// refuses to be root. Nil means the current one.
func unprivileged(dir string) *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody := must(user.Lookup("nobody"))
	uid, gid := must(strconv.Atoi(nobody.Uid)), must(strconv.Atoi(nobody.Gid))
	check(os.Chown(dir, uid, gid))
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

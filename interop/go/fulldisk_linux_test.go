package interop

import (
	"flag"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

var ownMounts = flag.Bool("own-mounts", false, "set by TestFullDisk when it runs itself in a private mount namespace")

// fill loads a server until its disk stops it. The disk must take less than 64 MiB.
func fill(t *testing.T, p *process, cause syscall.Errno) *ledger {
	t.Helper()
	p.wantReady()
	const bodySize = 16 << 10
	book := newLedger(bodySize)
	l := startLoad(t, p, book)
	if l.runFor(64<<20/bodySize) == nil {
		t.Fatal("the server confirmed more than its disk can hold")
	}
	p.wantFailure(cause.Error())
	l.stop()
	if l.sent.Load() == 0 {
		t.Fatal("the disk was full before any send was confirmed")
	}
	return book
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	if !*ownMounts {
		rerunWithOwnMounts(t)
		return
	}
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=12m"); err != nil {
		t.Skipf("cannot mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, 0)) })
	book := fill(t, launch(t, serveCommand(t, dir)), syscall.ENOSPC)

	// A supervisor restarts it before anyone has made room. That must do no harm.
	if p := launch(t, serveCommand(t, dir)); p.becomesReady() {
		p.kill()
	} else {
		p.wantFailure(syscall.ENOSPC.Error())
	}

	check(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, "size=128m"))
	drainAndAudit(t, serve(t, dir), book)
}

// rerunWithOwnMounts runs the test in a child whose mounts need no privilege, are
// seen by nobody else, and end with it.
func rerunWithOwnMounts(t *testing.T) {
	t.Helper()
	path, err := binary()
	check(t, err)
	var output strings.Builder
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-own-mounts", "-binary", path)
	child.Stdout, child.Stderr = &output, &output
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := child.Start(); err != nil {
		t.Skipf("cannot make a mount namespace: %v", err)
	}
	err = child.Wait()
	t.Log(output.String())
	check(t, err)
	if strings.Contains(output.String(), "--- SKIP") {
		t.SkipNow()
	}
}

// A limit on file size fails writes much as a full disk does, and also works
// where TestFullDisk is not allowed to mount.
func TestFileSizeLimit(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := serveCommand(t, dir)
	limited := exec.Command("sh", append([]string{"-c", `ulimit -f 4096 && exec "$@"`, "sh"}, server.Args...)...)
	limited.Dir, limited.Env = server.Dir, server.Env
	book := fill(t, launch(t, limited), syscall.EFBIG)
	drainAndAudit(t, serve(t, dir), book)
}

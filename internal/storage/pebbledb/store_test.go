package pebbledb

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

const (
	testDir = "var/lib/data"

	// holdVariable makes the test binary the other process that holds a folder.
	holdVariable = "PEBBLEDB_TEST_HOLD"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(holdVariable); dir != "" {
		s, err := Open(dir, Options{})
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		runtime.KeepAlive(s)
		return
	}
	goleak.VerifyTestMain(m)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantMention(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want an error that mentions %q", err, word)
		}
	}
}

// small makes a few dozen commits flush, compact and reuse logs.
func small(fs vfs.FS) Options { return Options{FS: fs, MemTableBytes: 32 << 10} }

func mustOpen(t testing.TB, dir string, opts Options) *Store {
	t.Helper()
	s, err := Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// fill makes n random commits, to the store and to the model.
func fill(t testing.TB, s storage.Store, model storagetest.Model, rng *rand.Rand, n int) {
	t.Helper()
	for range n {
		ops := model.MarkNew(storagetest.RandomOps(rng))
		must(t, s.Commit(ops))
		model.Apply(ops)
	}
}

func wantContents(t testing.TB, r storage.Reader, want storagetest.Model) {
	t.Helper()
	got, err := storagetest.Dump(r)
	must(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("the store's %d records are not the %d committed", len(got), len(want))
	}
}

// files is the contents of a folder, by name.
type files map[string][]byte

func readFiles(t testing.TB, fs vfs.FS, dir string) files {
	t.Helper()
	names, err := fs.List(dir)
	must(t, err)
	all := files{}
	for _, name := range names {
		file, err := fs.Open(fs.PathJoin(dir, name))
		must(t, err)
		all[name], err = io.ReadAll(file)
		must(t, errors.Join(err, file.Close()))
	}
	return all
}

func (all files) equal(other files) bool { return maps.EqualFunc(all, other, bytes.Equal) }

func (all files) mount(t testing.TB) *faultfs.FS {
	t.Helper()
	fs := faultfs.New()
	must(t, fs.MkdirAll(testDir, 0o700))
	for name, data := range all {
		file, err := fs.Create(fs.PathJoin(testDir, name), vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = file.Write(bytes.Clone(data)) // under -race, Write scrambles its argument
		must(t, errors.Join(err, file.Close()))
	}
	return fs
}

func TestContractOnDisk(t *testing.T) {
	storagetest.Contract(t, func(t *testing.T) storage.Store { return mustOpen(t, t.TempDir(), Options{}) })
}

func TestContractWhileFlushingAndCompacting(t *testing.T) {
	storagetest.Contract(t, func(t *testing.T) storage.Store { return mustOpen(t, testDir, small(vfs.NewMem())) })
}

func TestReopenOnDisk(t *testing.T) {
	dir, model, rng := filepath.Join(t.TempDir(), "new", "data"), storagetest.Model{}, seeded(1)
	for range 3 {
		s := mustOpen(t, dir, small(nil))
		wantContents(t, s, model)
		fill(t, s, model, rng, 40)
		must(t, s.Close())
	}
}

func TestFolderIsPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no permission bits")
	}
	existing := t.TempDir()
	must(t, os.Chmod(existing, 0o755))
	for _, dir := range []string{existing, filepath.Join(t.TempDir(), "new")} {
		mustOpen(t, dir, Options{})
		info, err := os.Stat(dir)
		must(t, err)
		if info.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %v", dir, info.Mode())
		}
	}
}

func TestSecondOpenerInThisProcessIsRefused(t *testing.T) {
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	must(t, os.Symlink(dir, link))
	s := mustOpen(t, dir, Options{})
	t.Chdir(dir)
	for _, name := range []string{dir, link, "."} {
		_, err := Open(name, Options{})
		wantMention(t, err, name, "in use", "stop the other")
	}
	must(t, s.Commit([]storage.Op{storagetest.Put("a", "1")}))
	must(t, s.Close())
	wantContents(t, mustOpen(t, link, Options{}), storagetest.Model{"a": "1"})
}

func TestSecondProcessIsRefused(t *testing.T) {
	dir := t.TempDir()
	holder := exec.CommandContext(t.Context(), os.Args[0])
	holder.Env = append(os.Environ(), holdVariable+"="+dir)
	_, err := holder.StdinPipe()
	must(t, err)
	out, err := holder.StdoutPipe()
	must(t, err)
	must(t, holder.Start())
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the other process said %q", line)
	}
	_, err = Open(dir, Options{})
	wantMention(t, err, dir, "in use", "stop the other")

	must(t, holder.Process.Kill())
	_ = holder.Wait() // reports the kill
	mustOpen(t, dir, Options{})
}

func TestFoldersThatAreNotOursAreRefusedUntouched(t *testing.T) {
	newer := fmt.Sprintf(identityHead+"whatever comes next\n", FolderVersion+1)
	for mention, before := range map[string]files{
		"upgrade Peeklock": {identityName: []byte(newer), "000002.log": []byte("data")},
		"notes.txt":        {"notes.txt": []byte("mine")},
		"another program":  {"MANIFEST-000001": []byte("theirs")},
	} {
		dir := t.TempDir()
		for name, data := range before {
			must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
		_, err := Open(dir, Options{})
		wantMention(t, err, dir, mention)
		wantMention(t, Restore(dir, strings.NewReader(""), Options{}), dir, mention)
		if !readFiles(t, vfs.Default, dir).equal(before) {
			t.Errorf("%s: the folder was changed", mention)
		}
	}
}

func TestAFreshVolumeCountsAsEmpty(t *testing.T) {
	fs := files{".keep": nil}.mount(t)
	must(t, fs.MkdirAll(fs.PathJoin(testDir, "lost+found"), 0o700))
	must(t, mustOpen(t, testDir, Options{FS: fs}).Close())
	mustOpen(t, testDir, Options{FS: fs})
}

func TestAnOversizedCommitIsRefusedAndHarmless(t *testing.T) {
	s := mustOpen(t, testDir, small(vfs.NewMem()))
	ops, value := make([]storage.Op, 1024), make([]byte, 1<<20)
	for i := range ops {
		ops[i] = storage.Op{Kind: storage.OpPut, Key: []byte("a"), Value: value}
	}
	wantMention(t, s.Commit(ops), "over the limit")
	wantContents(t, s, storagetest.Model{})
}

func TestGetOfAnAbsentKeyDoesNotWalkOverDeletedOnes(t *testing.T) {
	s := mustOpen(t, testDir, Options{FS: vfs.NewMem(), Clock: clockx.NewMock()})
	var ops []storage.Op
	for i := range 20_000 {
		ops = append(ops, storagetest.Delete(fmt.Sprintf("%05d%0100d", i, i)))
	}
	must(t, s.Commit([]storage.Op{storagetest.Put(string(ops[len(ops)-1].Key), "")}))
	_, err := s.Snapshot() // keeps compactions from dropping the deletes
	must(t, err)
	must(t, s.Commit(ops))
	must(t, s.emptyLog())

	before := s.engine.db.Metrics().BlockCache.Count
	_, err = s.Get(ops[0].Key, ops[1].Key)
	must(t, err)
	if blocks := s.engine.db.Metrics().BlockCache.Count - before; blocks > 20 {
		t.Fatalf("read %d blocks for two keys", blocks)
	}
}

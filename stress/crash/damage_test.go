package crash

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/storage/pebbledb/faultfs"
)

// What may come of opening a damaged folder and reading all of it.
const (
	survived      = "opened with everything"
	refusedAtOpen = "refused at open"
	refusedAtRead = "refused at a read"
	undetected    = "opened with other contents"
)

func TestDamageIsSurvivedOrNamed(t *testing.T) {
	for name, end := range map[string]func(*life, *faultfs.FS) *faultfs.FS{
		"after a close": func(l *life, fs *faultfs.FS) *faultfs.FS { l.stop(); return fs },
		"after a kill":  func(l *life, fs *faultfs.FS) *faultfs.FS { defer l.stop(); return fs.Reboot(100, nil) },
	} {
		t.Run(name, func(t *testing.T) { testDamage(t, end, func(string) bool { return false }) })
	}
}

// The count of commits that exposes a shortened log is not synced with each
// commit, which would double their cost. So after a power cut, and until the next
// start, damage to the newest commits looks just like the cut itself.
func TestDamageAfterAPowerCutHidesOnlyInLogs(t *testing.T) {
	cut := func(l *life, fs *faultfs.FS) *faultfs.FS { defer l.stop(); return fs.Reboot(0, nil) }
	testDamage(t, cut, func(file string) bool { return strings.HasSuffix(file, ".wal") })
}

func testDamage(t *testing.T, end func(*life, *faultfs.FS) *faultfs.FS, mayHide func(file string) bool) {
	r := newRun(*firstSeed, faultfs.ErrPowerCut)
	sound := r.usedFolder(t, end)
	want, outcome, err := r.readAll(sound.mount(t))
	if err != nil {
		t.Fatalf("the sound folder was %s: %v", outcome, err)
	}

	outcomes := tally{}
	for file, data := range sound {
		for damage, version := range r.damages(data) {
			damaged := maps.Clone(sound)
			if damaged[file] = version; version == nil {
				delete(damaged, file)
			}
			fs := damaged.mount(t)
			got, outcome, err := r.readAll(fs)
			switch {
			case err == nil && !reflect.DeepEqual(got, want):
				if outcome = undetected; !mayHide(file) {
					t.Errorf("%s %s: %s", file, damage, outcome)
				}
			case err == nil:
			case !strings.Contains(err.Error(), nameInErrors(file)):
				t.Errorf("%s %s: %s, but not by its name: %v", file, damage, outcome, err)
			case version != nil && !bytes.Equal(readFolder(t, fs)[file], version):
				t.Errorf("%s %s: %s, but the file was changed or deleted", file, damage, outcome)
			}
			outcomes[outcome]++
		}
	}
	t.Log(outcomes)

	// This shows that the sound folder, which all were compared with, holds everything confirmed.
	r.finish(r.on(sound.mount(t)))
	r.mustBeSound(t)
}

// nameInErrors leaves out the part of a marker's name that is its content, and is lost with it.
func nameInErrors(file string) string {
	if parts := strings.Split(file, "."); parts[0] == "marker" {
		return "marker." + parts[1]
	}
	return file
}

// usedFolder returns what two lives leave, which is tables as well as logs.
func (r *run) usedFolder(t *testing.T, end func(*life, *faultfs.FS) *faultfs.FS) folder {
	fs := faultfs.New()
	for range 2 {
		l := r.start(r.on(fs))
		if l == nil {
			t.Fatal(r.check())
		}
		l.work(roundsPerLife)
		l.awaitQuiet()
		fs = end(l, fs)
	}
	return readFolder(t, fs)
}

// damages returns versions of a file by description. Nil is a missing file.
func (r *run) damages(data []byte) map[string][]byte {
	versions := map[string][]byte{"missing": nil}
	if len(data) == 0 {
		return versions
	}
	versions["emptied"] = []byte{}
	for range max(*runs/100, 1) {
		at := r.rng.IntN(len(data))
		flipped := slices.Clone(data)
		flipped[at] ^= 1 << r.rng.IntN(8)
		versions[fmt.Sprintf("with a bit flipped at %d of %d", at, len(data))] = flipped
		versions[fmt.Sprintf("cut at %d of %d", at, len(data))] = data[:at]
	}
	return versions
}

// readAll opens a folder and reads every queue through the API.
func (r *run) readAll(fs *faultfs.FS) (all map[string]contents, outcome string, err error) {
	l, err := r.open(r.on(fs))
	if err != nil {
		return nil, refusedAtOpen, err
	}
	defer func() {
		// A compaction may meet damage that no read did. Closing the store then tells of it.
		if late := errors.Join(l.ns.Close(l.ctx), l.store.Close()); err == nil && late != nil {
			outcome, err = refusedAtRead, late
		}
		l.cancel()
	}()
	all = map[string]contents{}
	queues := l.ns.Queues()
	for _, topic := range l.ns.Topics() {
		queues = append(queues, actors.QueueOf(topic))
		for _, s := range topic.Subscriptions() {
			queues = append(queues, s.Queue)
		}
	}
	for _, q := range queues {
		if all[q.Name()], err = contentsOf(l.ctx, q); err != nil {
			return nil, refusedAtRead, err
		}
	}
	return all, survived, nil
}

// folder is the files of a data folder, by name.
type folder map[string][]byte

func readFolder(t *testing.T, fs *faultfs.FS) folder {
	names, err := fs.List(dataDir)
	must(t, err)
	all := folder{}
	for _, name := range names {
		file, err := fs.Open(path.Join(dataDir, name))
		must(t, err)
		all[name], err = io.ReadAll(file)
		must(t, errors.Join(err, file.Close()))
	}
	return all
}

func (f folder) mount(t *testing.T) *faultfs.FS {
	fs := faultfs.New()
	must(t, fs.MkdirAll(dataDir, 0o700))
	for name, data := range f {
		file, err := fs.Create(path.Join(dataDir, name), vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = file.Write(slices.Clone(data)) // under -race, Pebble's memory files scribble on it
		must(t, errors.Join(err, file.Sync(), file.Close()))
	}
	for _, name := range []string{dataDir, path.Dir(dataDir)} {
		dir, err := fs.OpenDir(name)
		must(t, err)
		must(t, errors.Join(dir.Sync(), dir.Close()))
	}
	return fs
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

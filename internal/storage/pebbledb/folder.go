package pebbledb

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// The identity file is the first written to a folder. It says that the folder is
// ours, in which format, and whether it was ever finished. Every later format
// must keep its first two lines.
const (
	identityName = "PEEKLOCK"
	identityTemp = identityName + ".tmp"
	identityHead = "peeklock data folder\nformat %d\n"
	lockName     = "LOCK"
)

type state string

const (
	stateEmpty     state = "" // no identity file, and no data
	stateCreating  state = "creating"
	stateRestoring state = "restoring"
	stateReady     state = "ready" // only now can a commit have been confirmed
)

// FolderVersion is the format of the folders that this release writes. Those of version 1
// have their newest commits in Pebble's own log. There is no 2, which is a journal.Version.
const FolderVersion = 3

func (s state) identity(version int) string {
	return fmt.Sprintf(identityHead+"state %s\n", version, s)
}

// dataFile matches what a store writes, besides its identity and its lock.
var dataFile = regexp.MustCompile(
	`^(\d+\.(log|sst)|(MANIFEST|OPTIONS)-\d+|marker\.(manifest|format-version)\..+|temporary\.\d+\.dbtmp|[AB]\.wal|` + floorName + `)$`)

// folder is a data folder that this process has locked.
type folder struct {
	fs            vfs.FS
	dir           string
	log           *slog.Logger
	memTableBytes uint64
	lock          *pebble.Lock
	state         state
	version       int // of its identity file
}

// lockFolder creates dir if need be, and locks it.
func lockFolder(dir string, opts Options) (_ *folder, err error) {
	if dir == "" {
		return nil, errors.New("no path was given: name a folder")
	}
	f := &folder{fs: opts.FS, dir: dir, log: opts.Logger, memTableBytes: opts.MemTableBytes}
	if err := f.fs.MkdirAll(dir, 0o700); errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%w: name a folder, not a file", err)
	} else if err != nil {
		return nil, err
	}
	if f.fs == vfs.Default {
		// Within a process Pebble tells locks apart by path, so a folder needs one name.
		if f.dir, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
		if f.dir, err = filepath.EvalSymlinks(f.dir); err != nil {
			return nil, err
		}
	}
	// Locking writes a file, so first make sure that the folder is ours to write to.
	if _, err := f.inspect(); err != nil {
		return nil, err
	}
	if f.lock, err = pebble.LockDirectory(f.dir, f.fs); err != nil {
		if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
			return nil, err
		}
		return nil, fmt.Errorf("it is in use (%w): stop the other server or store, or choose another folder", err)
	}
	if f.state, err = f.inspect(); err != nil {
		return nil, errors.Join(err, f.unlock())
	}
	return f, nil
}

func (f *folder) unlock() error { return f.lock.Close() }

func (f *folder) path(name string) string { return f.fs.PathJoin(f.dir, name) }

func (f *folder) list() ([]string, error) {
	names, err := f.fs.List(f.dir)
	slices.Sort(names)
	return names, err
}

func (f *folder) inspect() (state, error) {
	names, err := f.list()
	if err != nil {
		return "", err
	}
	if slices.Contains(names, identityName) {
		return f.readIdentity()
	}
	if slices.ContainsFunc(names, dataFile.MatchString) {
		return "", damaged("the file %s is missing, or this is another program's database", identityName)
	}
	for _, name := range names {
		if name != lockName && name != identityTemp && name != "lost+found" && !strings.HasPrefix(name, ".") {
			return "", fmt.Errorf("it holds %q and is not a Peeklock data folder: choose a new or empty one", name)
		}
	}
	return stateEmpty, nil
}

func (f *folder) readIdentity() (state, error) {
	text, err := f.readStart(identityName, 1024)
	if err != nil {
		return "", err
	}
	for _, s := range []state{stateCreating, stateRestoring, stateReady} {
		for _, f.version = range []int{1, FolderVersion} {
			if string(text) == s.identity(f.version) {
				return s, nil
			}
		}
	}
	var version int
	if _, err := fmt.Sscanf(string(text), identityHead, &version); err == nil && version > FolderVersion {
		return "", fmt.Errorf("its file %s gives format version %d, and this release reads up to %d: upgrade Peeklock",
			identityName, version, FolderVersion)
	}
	return "", damaged("%s is cut or altered", identityName)
}

func (f *folder) readStart(name string, limit int64) ([]byte, error) {
	file, err := f.fs.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// setState replaces the identity file, atomically and durably.
func (f *folder) setState(s state) error {
	file, err := f.fs.Create(f.path(identityTemp), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write([]byte(s.identity(FolderVersion)))
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := f.fs.Rename(f.path(identityTemp), f.path(identityName)); err != nil {
		return err
	}
	f.state, f.version = s, FolderVersion
	return syncDir(f.fs, f.dir)
}

// begin claims a folder that is not ready, and clears what an unfinished
// creation or restore left in it.
func (f *folder) begin(s state) error {
	if f.fs == vfs.Default {
		if err := os.Chmod(f.dir, 0o700); err != nil { // a mounted volume may belong to another user
			f.log.Warn("the data folder could not be made private", "cause", err)
		}
	}
	if err := f.syncParents(); err != nil {
		return err
	}
	if err := f.setState(s); err != nil {
		return err
	}
	return f.removeData()
}

func (f *folder) removeData() error {
	names, err := f.list()
	if err != nil {
		return err
	}
	for _, name := range names {
		if dataFile.MatchString(name) {
			if err := f.fs.Remove(f.path(name)); err != nil {
				return err
			}
		}
	}
	return syncDir(f.fs, f.dir)
}

// syncParents makes the path to the folder durable. It goes all the way up, since
// an earlier, killed process may have created any part of it. A parent that we
// may not open, or that cannot be synced, is not one that we created.
func (f *folder) syncParents() error {
	for dir := f.dir; f.fs.PathDir(dir) != dir; {
		dir = f.fs.PathDir(dir)
		err := syncDir(f.fs, dir)
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) && !errors.Is(err, syscall.EROFS) {
			return err
		}
	}
	return nil
}

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

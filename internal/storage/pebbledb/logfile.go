package pebbledb

import "github.com/cockroachdb/pebble/v2/vfs"

// logFile keeps zeros written ahead of a log's end. A sync that finds the file
// longer than before must also commit the filesystem's own journal, and takes
// three times as long. Allocating the space would not help, since its first use
// is such a change too.
type logFile struct {
	vfs.File
	path      string
	end, size int64
	synced    int64 // the end of the last record
}

const (
	// The zeros are as many as the log is long, within these bounds.
	minAhead = 4 << 10
	maxAhead = 1 << 20

	// smallWrite is the largest record after which zeros are worth writing, and how many
	// go at a time: the kernel caches in units as large as a write, and syncs them whole.
	smallWrite = 16 << 10
)

var zeros [smallWrite]byte

// isInPlace reports false if the file has been deleted, moved or cut.
func (f *logFile) isInPlace(fs vfs.FS) bool {
	size, err := sizeOf(fs, f.path)
	return err == nil && size >= f.size
}

func statSize(fs vfs.FS, path string) (int64, error) {
	info, err := fs.Stat(path)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f *logFile) rewind() { f.end, f.synced = 0, 0 }

func (f *logFile) append(p []byte) error {
	n, err := f.WriteAt(p, f.end)
	f.end += int64(n)
	return err
}

// finish appends the last part of a record, and syncs the file.
func (f *logFile) finish(p []byte) error {
	if err := f.append(p); err != nil {
		return err
	}
	if f.end > f.size {
		f.size = f.end
		for goal := f.end + min(max(f.end, minAhead), maxAhead); f.size < goal && f.end-f.synced <= smallWrite; {
			n, err := f.WriteAt(zeros[:min(goal-f.size, smallWrite-f.size%smallWrite)], f.size)
			if f.size += int64(n); err != nil {
				return err
			}
		}
	}
	f.synced = f.end
	return f.SyncData()
}

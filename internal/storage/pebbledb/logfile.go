package pebbledb

import "github.com/cockroachdb/pebble/v2/vfs"

// logFile keeps zeros written ahead of a log's end. A sync that finds the file
// longer than before must also commit the filesystem's own journal, and takes
// three times as long. Allocating the space would not help, since its first use
// is such a change too. Pebble takes zeros for the end of a log.
type logFile struct {
	vfs.File
	measured  bool
	end, size int64
}

const (
	// The zeros are as many as the log is long, within these bounds.
	minAhead = 4 << 10
	maxAhead = 1 << 20

	// smallWrite is the most after which zeros are worth writing, and how many go at
	// a time: the kernel caches in units as large as a write, and syncs them whole.
	smallWrite = 16 << 10
)

var zeros [smallWrite]byte

func (f *logFile) Write(p []byte) (int, error) {
	if !f.measured { // a log that is reused has its old length
		info, err := f.Stat()
		if err != nil {
			return 0, err
		}
		f.measured, f.size = true, info.Size()
	}
	n, err := f.File.Write(p)
	if f.end += int64(n); err != nil || f.end <= f.size {
		return n, err
	}
	f.size = f.end
	if n > smallWrite {
		return n, nil
	}
	for goal := f.end + min(max(f.end, minAhead), maxAhead); f.size < goal; {
		written, err := f.WriteAt(zeros[:min(goal-f.size, smallWrite-f.size%smallWrite)], f.size)
		if f.size += int64(written); err != nil {
			return n, err
		}
	}
	return n, nil
}

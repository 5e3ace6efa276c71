package pebbledb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A missing log, a cut MANIFEST or a flipped bit near the end of either looks like
// the traces of a crash, and the folder would open with less data. Two counts expose
// that: the tally finds commits lost from the middle, the floor from the end.

// tallyKey sorts before all data, as if it were the empty key behind another prefix.
const tallyKey = "c"

// A tally is merged into tallyKey by every batch, with the count of its commits and
// the number of the last. If none is lost, the counts add up to the last number.
type tally struct{ count, last uint64 }

var tallyMerger = &pebble.Merger{
	Name: "peeklock.tally",
	Merge: func(_, value []byte) (pebble.ValueMerger, error) {
		t := new(tally)
		return t, t.MergeNewer(value)
	},
}

func (t tally) encode() []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(make([]byte, 0, 16), t.count), t.last)
}

func (t *tally) MergeNewer(value []byte) error {
	if len(value) != 16 {
		return fmt.Errorf("the commit tally has %d bytes, not 16", len(value))
	}
	t.count += binary.BigEndian.Uint64(value)
	t.last = max(t.last, binary.BigEndian.Uint64(value[8:]))
	return nil
}

func (t *tally) MergeOlder(value []byte) error { return t.MergeNewer(value) }

func (t *tally) Finish(bool) ([]byte, io.Closer, error) { return t.encode(), nil, nil }

func readTally(db *pebble.DB) (t tally, _ error) {
	value, closer, err := db.Get([]byte(tallyKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return t, nil
	}
	if err != nil {
		return t, err
	}
	err = errors.Join(t.MergeNewer(value), closer.Close())
	return t, err
}

const floorName = "COMMITS"

// The floor is the least number of commits that a folder must hold. It is overwritten
// after each commit's sync, and itself synced only at open and close. So it is exact
// after a close or a kill, may lag after a power cut, and is never ahead.
//
// Its file has that number, 16 bytes that are not read, and a checksum.
const floorBytes = 3*8 + crc32.Size

// readFloor returns zero if the file is unusable. It holds no data, and a
// power cut may tear it, so its loss is no reason to refuse the folder.
func readFloor(f *folder) uint64 {
	const sumAt = floorBytes - crc32.Size
	b, err := f.readStart(floorName, floorBytes)
	if err == nil && len(b) == floorBytes && crc32.ChecksumIEEE(b[:sumAt]) == binary.BigEndian.Uint32(b[sumAt:]) {
		return binary.BigEndian.Uint64(b)
	}
	f.log.Warn("a missing or damaged file means that a loss of the newest commits would go unnoticed this once",
		"file", f.path(floorName))
	return 0
}

// floorFile writes through the fuse, so it stands still once a sync has failed.
type floorFile struct{ file vfs.File }

func openFloor(f *folder, fs *fusedFS, commits uint64) (*floorFile, error) {
	file, err := fs.OpenReadWrite(f.path(floorName), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	ff := &floorFile{file}
	return ff, errors.Join(ff.raise(commits), file.Sync(), syncDir(fs, f.dir))
}

func (ff *floorFile) raise(commits uint64) error {
	b := make([]byte, floorBytes-crc32.Size, floorBytes)
	binary.BigEndian.PutUint64(b, commits)
	_, err := ff.file.WriteAt(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), 0)
	return err
}

func (ff *floorFile) close() {
	_, _ = ff.file.Sync(), ff.file.Close() // both report through the fuse
}

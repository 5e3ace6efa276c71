package pebbledb

import (
	"bytes"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestLogGrowsRarelyAndKeepsWhatWasWritten(t *testing.T) {
	file, err := vfs.NewMem().Create("log", vfs.WriteCategoryUnspecified)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	log, sizes := &logFile{File: file}, map[int64]bool{}
	var written []byte
	for i := range 3000 {
		record := bytes.Repeat([]byte{byte(i%255 + 1)}, 1000+i/2999*2*maxAhead) // the last passes all zeros
		if err := log.finish(record); err != nil {
			t.Fatal(err)
		}
		written, sizes[log.size] = append(written, record...), true
	}
	got, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
	if err != nil || !bytes.Equal(got, written) || len(sizes) > 15 {
		t.Fatalf("%d of %d bytes, after growing %d times, %v", len(got), len(written), len(sizes), err)
	}
}

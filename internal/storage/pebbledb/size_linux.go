package pebbledb

import (
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// sizeOf does not ask for the file's times. Once somebody has, Linux gives the next
// write a fresh one, and its sync may then have to store the inode as well.
func sizeOf(fs vfs.FS, path string) (int64, error) {
	var info unix.Statx_t
	if fs == vfs.Default && unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_SIZE, &info) == nil && info.Mask&unix.STATX_SIZE != 0 {
		return int64(info.Size), nil
	}
	return statSize(fs, path)
}

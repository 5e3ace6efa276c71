//go:build !linux

package pebbledb

import "github.com/cockroachdb/pebble/v2/vfs"

func sizeOf(fs vfs.FS, path string) (int64, error) { return statSize(fs, path) }

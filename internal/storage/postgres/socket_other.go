//go:build !linux

package postgres

import "syscall"

func limitRetransmission(string, string, syscall.RawConn) error { return nil }

//go:build !linux

package listener

import (
	"errors"
	"net"
)

// setLowWater is Linux's alone: elsewhere the mark also holds back reads.
func setLowWater(*net.TCPConn, int) error { return errors.ErrUnsupported }

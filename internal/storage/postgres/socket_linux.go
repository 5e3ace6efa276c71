package postgres

import (
	"strings"
	"syscall"
)

const tcpUserTimeout = 0x12 // TCP_USER_TIMEOUT, which package syscall lacks on some processors

// limitRetransmission gives up on a peer that acknowledges nothing. Keep-alives
// do not, while there is data on its way.
func limitRetransmission(network, _ string, conn syscall.RawConn) error {
	if !strings.HasPrefix(network, "tcp") {
		return nil
	}
	return conn.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, int(answerTime.Milliseconds())) // without it, the call's time-out applies
	})
}

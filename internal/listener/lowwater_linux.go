package listener

import (
	"errors"
	"net"
	"syscall"
)

// setLowWater makes the kernel report a socket as readable only once it holds n
// bytes. A read still returns what there is.
func setLowWater(c *net.TCPConn, n int) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var refusal error
	err = raw.Control(func(fd uintptr) { refusal = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, n) })
	return errors.Join(err, refusal)
}

//go:build !linux

package listener

import (
	"errors"
	"net"
)

type poller struct{}

func newPoller(func() bool) (*poller, error) { return nil, errors.ErrUnsupported }

func (*poller) adopt(*net.TCPConn) (member, error) { return nil, errors.ErrUnsupported }

func (*poller) close() {}

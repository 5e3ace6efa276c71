//go:build !linux

package listener

import (
	"errors"
	"net"

	"github.com/peeklock/peeklock/internal/amqp"
)

type poller struct{}

func newPoller(func() bool) (*poller, error) { return nil, errors.ErrUnsupported }

func (*poller) adopt(*net.TCPConn) (amqp.Polled, error) { return nil, errors.ErrUnsupported }

func (*poller) close() {}

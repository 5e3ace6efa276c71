package listener

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/workers"
)

// socket is a TCP connection that the poller has adopted. Its Read never waits.
type socket struct {
	// mu is also held during system calls, so that none meets a reused number. None of
	// them waits, so the poller waits for no longer than it takes to copy one buffer.
	mu       sync.Mutex
	fd       int
	closed   bool
	readable bool          // there may be input. The kernel reports each arrival only once
	ending   bool          // the end of the input may follow it, with no further report
	onInput  workers.Job   // if not nil, it waits for that
	onRoom   chan struct{} // if not nil, a write waits for it to close
	writeBy  time.Time

	poller        *poller
	local, remote net.Addr
}

func (s *socket) notify(events uint32) {
	const ends = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending = s.ending || events&ends != 0
	if events&(unix.EPOLLIN|ends) != 0 {
		s.wakeReader()
	}
	if events&(unix.EPOLLOUT|ends) != 0 {
		s.wakeWriter()
	}
}

func (s *socket) wakeReader() {
	if s.readable = true; s.onInput != nil {
		s.poller.workers.Schedule(s.onInput)
		s.onInput = nil
	}
}

func (s *socket) wakeWriter() {
	if s.onRoom != nil {
		close(s.onRoom)
		s.onRoom = nil
	}
}

// Workers implements amqp.Polled, as do OnInput and Read.
func (s *socket) Workers() *workers.Pool { return s.poller.workers }

func (s *socket) OnInput(job workers.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.onInput = job; s.readable {
		s.wakeReader()
	}
}

func (s *socket) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return 0, net.ErrClosed
	case len(p) == 0:
		return 0, nil
	case !s.readable:
		return 0, unix.EAGAIN
	}
	n, errno := s.transfer(unix.SYS_RECVFROM, p)
	switch {
	case errno == unix.EAGAIN:
		s.readable = false
		return 0, unix.EAGAIN
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	s.readable = n == len(p) || s.ending // which spares most messages a second, vain read
	return n, nil
}

// transfer cannot block, and so does without the scheduler's preparations for that.
func (s *socket) transfer(call uintptr, p []byte) (int, unix.Errno) {
	for {
		n, _, errno := unix.RawSyscall6(call, uintptr(s.fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
		if errno != unix.EINTR {
			return int(n), errno
		}
	}
}

func (s *socket) Write(p []byte) (written int, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written < len(p) {
		if s.closed {
			return written, net.ErrClosed
		}
		switch n, errno := s.transfer(unix.SYS_SENDTO, p[written:]); {
		case errno == 0:
			written += n
		case errno != unix.EAGAIN:
			return written, os.NewSyscallError("write", errno)
		case !s.awaitRoom():
			return written, os.ErrDeadlineExceeded
		}
	}
	return written, nil
}

// awaitRoom lets go of mu meanwhile. It reports false if the deadline has passed.
func (s *socket) awaitRoom() bool {
	if !s.writeBy.IsZero() {
		if !clockx.Real().Now().Before(s.writeBy) {
			return false
		}
		defer clockx.Real().At(s.writeBy, func() { s.notify(unix.EPOLLOUT) }).Stop()
	}
	if s.onRoom == nil {
		s.onRoom = make(chan struct{})
	}
	room := s.onRoom
	s.mu.Unlock()
	<-room
	s.mu.Lock()
	return true
}

func (s *socket) CloseWrite() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	return os.NewSyscallError("shutdown", unix.Shutdown(s.fd, unix.SHUT_WR))
}

func (s *socket) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return net.ErrClosed
	}
	s.closed = true
	s.wakeReader()
	s.wakeWriter()
	return s.poller.drop(s.fd)
}

func (s *socket) LocalAddr() net.Addr { return s.local }

func (s *socket) RemoteAddr() net.Addr { return s.remote }

// SetWriteDeadline bounds only a wait for room, as TLS needs for its goodbye.
func (s *socket) SetWriteDeadline(t time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeBy = t
	s.wakeWriter()
	return nil
}

func (s *socket) SetDeadline(time.Time) error { return errors.ErrUnsupported }

func (s *socket) SetReadDeadline(time.Time) error { return errors.ErrUnsupported }

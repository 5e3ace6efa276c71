package listener

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/workers"
)

// poller watches the crowd's sockets in place of Go's, which wakes a thread for every arrival.
// While the broker is gathering work, it looks once a beat and nothing wakes it in between.
// Otherwise it sleeps in Go's poller, behind a bell that rings when any socket has news.
type poller struct {
	gathering func() bool
	workers   *workers.Pool
	epoll     int      // has the sockets
	bell      *os.File // another epoll, which has that one
	bellFD    int
	stopped   chan struct{}

	mu      sync.Mutex
	sockets map[int32]*socket
}

func newPoller(gathering func() bool) (*poller, error) {
	p := &poller{gathering: gathering, stopped: make(chan struct{}), sockets: map[int32]*socket{}}
	var err error
	if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, err
	}
	if p.bellFD, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, errors.Join(err, unix.Close(p.epoll))
	}
	err = unix.SetNonblock(p.bellFD, true) // or Go would not poll it
	p.bell = os.NewFile(uintptr(p.bellFD), "epoll")
	// Only a file that Go does poll takes a deadline.
	err = errors.Join(err, p.bell.SetReadDeadline(time.Time{}), unix.EpollCtl(p.bellFD, unix.EPOLL_CTL_ADD, p.epoll, &unix.EpollEvent{Events: unix.EPOLLIN}))
	if err != nil {
		return nil, errors.Join(err, p.bell.Close(), unix.Close(p.epoll))
	}
	p.workers = workers.New(4 * runtime.GOMAXPROCS(0))
	go p.run()
	return p, nil
}

// close needs all its sockets closed.
func (p *poller) close() {
	_ = p.bell.Close()
	<-p.stopped
	_ = unix.Close(p.epoll)
	p.workers.Close()
}

func (p *poller) run() {
	defer close(p.stopped)
	events := make([]unix.EpollEvent, 256)
	bell, _ := p.bell.SyscallConn() // it fails only for a nil file
	// Read calls this, and again whenever the bell has rung, until the bell is closed.
	_ = bell.Read(func(uintptr) bool {
		for ringing := true; ringing; ringing = poll(p.bellFD, events) > 0 { // it rings again only once it was found silent
			if p.look(events); p.gathering() {
				p.gather(events)
			}
		}
		return false
	})
}

func (p *poller) gather(events []unix.EpollEvent) {
	p.setBell(0)
	defer p.setBell(unix.EPOLLIN)
	for p.gathering() {
		_ = clockx.SleepUntil(context.Background(), clockx.Real(), nextBeat()) // fails only with its context
		p.look(events)
	}
}

func (p *poller) setBell(events uint32) {
	_ = unix.EpollCtl(p.bellFD, unix.EPOLL_CTL_MOD, p.epoll, &unix.EpollEvent{Events: events}) // it fails only with bad arguments
}

// look tells every socket of its news.
func (p *poller) look(events []unix.EpollEvent) {
	for n := len(events); n == len(events); {
		n = poll(p.epoll, events)
		for _, e := range events[:n] {
			p.mu.Lock()
			s := p.sockets[e.Fd]
			if p.mu.Unlock(); s != nil { // it may be a later one with that number, which then tries in vain
				s.notify(e.Events)
			}
		}
	}
}

// poll returns how many events it has filled in, without waiting.
func poll(epoll int, events []unix.EpollEvent) int {
	for {
		if n, err := unix.EpollWait(epoll, events, 0); !errors.Is(err, unix.EINTR) {
			return max(n, 0) // it fails only with bad arguments
		}
	}
}

// adopt takes c over and closes it, or fails and leaves it as it was.
func (p *poller) adopt(c *net.TCPConn) (amqp.Polled, error) {
	s := &socket{poller: p, local: c.LocalAddr(), remote: c.RemoteAddr(), readable: true}
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, err
	}
	if closed := raw.Control(func(fd uintptr) { s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }); closed != nil || err != nil {
		return nil, errors.Join(closed, err)
	}
	p.mu.Lock()
	p.sockets[int32(s.fd)] = s
	p.mu.Unlock()
	watched := &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(s.fd)}
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, s.fd, watched); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	_ = c.Close() // which takes it out of Go's poller
	return s, nil
}

// drop closes a socket's file.
func (p *poller) drop(fd int) error {
	p.mu.Lock()
	delete(p.sockets, int32(fd))
	p.mu.Unlock()
	_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil) // it may never have been added
	return unix.Close(fd)
}

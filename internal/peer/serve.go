package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/marshal"
)

// Host is what a node does for the others.
type Host interface {
	// Run starts a command that its sender has admitted already. It returns the
	// command's id, and how to cancel it. reply is called as by a [command.Port].
	Run(to Target, cmd command.Command, reply func(*command.Reply)) (command.ID, func(), error)

	// Do carries out a call, on a goroutine of its own.
	Do(verb, argument string) error
}

// Server takes other nodes' links.
type Server struct {
	host     Host
	listener net.Listener
	running  sync.WaitGroup

	mu     sync.Mutex
	guests map[*guest]bool // nil once it is closed
	latest map[string]*guest
}

// Serve starts a server, which the caller must close.
func Serve(mesh Mesh, host Host) *Server {
	s := &Server{host: host, listener: mesh.Listen(purpose), guests: map[*guest]bool{}, latest: map[string]*guest{}}
	s.running.Go(func() {
		for conn, err := s.listener.Accept(); err == nil; conn, err = s.listener.Accept() {
			g := &guest{Server: s, wire: newWire(), conn: conn, started: map[uint64]*started{}, ended: make(chan struct{})}
			s.mu.Lock()
			if s.guests != nil {
				s.guests[g] = true
			} else {
				g.finish()
			}
			s.mu.Unlock()
			s.running.Go(g.serve)
		}
	})
	return s
}

// Close writes the replies that are queued, and returns once every link has ended.
func (s *Server) Close() {
	_ = s.listener.Close() // it fails only if it is closed
	s.mu.Lock()
	for g := range s.guests {
		g.finish()
	}
	s.guests = nil
	s.mu.Unlock()
	s.running.Wait()
}

// guest is the receiving end of a link.
type guest struct {
	*Server
	*wire
	conn   net.Conn
	life   string
	serial uint64
	ended  chan struct{}

	sessions sessions

	own     sync.Mutex
	started map[uint64]*started // by the sender's id, until the last reply
}

// started is written only by the goroutine that reads the link.
type started struct {
	id     command.ID
	cancel func()
	next   *atomic.Int64 // of a hub's reader
}

func (g *guest) serve() {
	_ = g.run(g.conn, g.take) // the sender has the cause too, and tells its callers
	g.own.Lock()
	left := g.started
	g.started = map[uint64]*started{}
	g.own.Unlock()
	for _, s := range left {
		s.cancel()
	}
	g.sessions.end(g.host)
	g.Server.mu.Lock()
	delete(g.guests, g)
	g.Server.mu.Unlock()
	close(g.ended)
}

func (g *guest) take(kind byte, id uint64, payload []byte) error {
	switch kind {
	case frameHello:
		return g.greet(id, payload)
	case frameCommand:
		if err := g.start(id, payload); err != nil {
			g.reply(id, frameLast, &command.Reply{Err: err})
		}
	case frameCancel:
		if s := g.find(id); s != nil {
			s.cancel()
		}
	case frameReached:
		if s := g.find(id); s != nil && s.next != nil && len(payload) == 8 {
			s.next.Store(int64(binary.BigEndian.Uint64(payload)))
		}
	case frameCall:
		verb, argument, err := readText(payload)
		if err != nil {
			return err
		}
		g.running.Go(func() { g.reply(id, frameLast, &command.Reply{Err: g.host.Do(verb, string(argument))}) })
	}
	return nil
}

// greet sees to it that nothing from a link that its sender has given up on is
// carried out after what came on the next, as it might be when a paused node wakes.
func (g *guest) greet(serial uint64, payload []byte) error {
	address, life, err := readText(payload)
	if err != nil {
		return err
	}
	g.life, g.serial = string(life), serial
	g.Server.mu.Lock()
	other := g.latest[address]
	stale := other != nil && other.life == g.life && other.serial >= serial
	if !stale {
		g.latest[address] = g
	}
	g.Server.mu.Unlock()
	if stale {
		return errors.New("a later link has replaced this one")
	}
	if other != nil {
		_ = other.conn.Close() // it may be closed already
		<-other.ended
	}
	return nil
}

func (g *guest) find(id uint64) *started {
	g.own.Lock()
	defer g.own.Unlock()
	return g.started[id]
}

func (g *guest) start(id uint64, payload []byte) error {
	to, rest, err := readTarget(payload)
	var cmd command.Command
	if err == nil {
		cmd, err = marshal.ReadCommand(rest)
	}
	if err != nil {
		return fmt.Errorf("%w: another node cannot read the request, so finish upgrading all nodes: %w", broker.ErrUnavailable, err)
	}
	if credit, ok := cmd.(*command.Credit); ok {
		if stream := g.find(uint64(credit.Stream)); stream != nil {
			credit.Stream = stream.id
			_, _, _ = g.host.Run(to, credit, nil) // if that fails, the stream is ending
		}
		return nil
	}
	s := &started{}
	if follow, ok := cmd.(*command.Follow); ok {
		s.next = follow.Reader.Next
	}
	g.own.Lock()
	g.started[id] = s
	g.own.Unlock()
	forget := func() {
		g.own.Lock()
		defer g.own.Unlock()
		delete(g.started, id)
	}
	stream := command.IsStream(cmd)
	s.id, s.cancel, err = g.host.Run(to, cmd, func(reply *command.Reply) {
		if stream && reply.Err == nil {
			g.reply(id, frameReply, reply)
			return
		}
		forget()
		g.sessions.note(g.host, to, cmd, reply)
		g.reply(id, frameLast, reply)
	})
	if err != nil {
		forget()
	}
	return err
}

func (g *guest) reply(id uint64, kind byte, reply *command.Reply) {
	if err := reply.Err; errors.Is(err, broker.ErrClosed) { // to the sender, that would mean its own namespace
		told := broker.ErrUnavailable
		if errors.Is(err, broker.ErrOutcomeUnknown) {
			told = broker.ErrOutcomeUnknown
		}
		reply = &command.Reply{Err: fmt.Errorf("%w: its node is stopping", told)}
	}
	g.send(frame{kind, id, func(dst []byte) []byte {
		encoded, err := marshal.AppendReply(dst, reply)
		if err != nil {
			encoded, _ = marshal.AppendReply(dst, &command.Reply{Err: fmt.Errorf("%w: its answer cannot be sent: %w", broker.ErrOutcomeUnknown, err)})
		}
		return encoded
	}})
}

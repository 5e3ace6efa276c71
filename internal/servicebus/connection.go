package servicebus

import (
	"fmt"
	"io"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/dialect"
)

// maxPosted is how many credits and settlements the queues may owe an answer
// before the connection stops reading.
const maxPosted = 1024

// connection is the amqp.Handler of one client. It passes each event to the
// link's Value: a sender, a receiver, a coordinator, a requestLink or a
// replyLink, each named as the client sees it, or a guest's source. A refused link has none.
type connection struct {
	*Front
	engine *amqp.Conn
	socket io.Closer // only for a fault to cut
	client string    // its address
	log    *slog.Logger

	access       access
	sessions     heldSessions
	transactions transactions
	idle         idleWatch

	work      sync.WaitGroup // goroutines and streams
	dismissed atomic.Bool    // we are closing it, through no fault of the client's
	receivers atomic.Int64
	posted    atomic.Int64
	caughtUp  chan struct{} // posted has fallen below its bound

	requestRoom, replyRoom *semaphore.Weighted

	// These are the reader's alone.
	sending     []*sender                      // those with a batch of sends
	settling    []*receiver                    // those with a batch of settlements
	replyLinks  map[string][]*replyLink        // by their node's path
	coordinated map[uint16]*coordinatedSession // by channel
	cbsSender   *amqp.Link                     // nil unless one is attached
}

func newConnection(f *Front, engine *amqp.Conn, client string) *connection {
	return &connection{
		Front: f, engine: engine, client: client, log: f.log.With("client", client),
		caughtUp:     make(chan struct{}, 1),
		requestRoom:  semaphore.NewWeighted(requestRoom),
		replyRoom:    semaphore.NewWeighted(replyRoom),
		replyLinks:   map[string][]*replyLink{},
		coordinated:  map[uint16]*coordinatedSession{},
		transactions: transactions{clock: f.namespace.Clock(), open: map[string]*transaction{}},
	}
}

// who names the holder of a link's locks to an operator. The address comes first,
// since the rest is the client's own claim.
func (c *connection) who(link *amqp.Attach) string {
	identifier, _ := link.Properties.Get("com.microsoft:receiver-name")
	if name, _ := identifier.(string); name != "" {
		return fmt.Sprintf("%s, %.100s", c.client, name)
	}
	return fmt.Sprintf("%s, link %.100s", c.client, link.Name)
}

// Attach implements amqp.Handler.
func (c *connection) Attach(l *amqp.Link) {
	c.postBatches()
	if err := c.attach(l); err != nil {
		c.log.Debug("a link was refused", "cause", err)
		l.Refuse(explain(err, l.Address()).Error)
	}
}

func (c *connection) attach(l *amqp.Link) error {
	if err := checkSupported(l.Request); err != nil {
		return err
	}
	if target := l.Request.Target; target != nil && target.Coordinator && !l.Sending() {
		c.attachCoordinator(l)
		c.idle.add(l)
		return nil
	}
	node, err := parseAddress(l.Address())
	if err != nil {
		return err
	}
	switch {
	case node.kind == cbsNode:
		return c.attachCBS(l, node)
	case node.kind == guestNode && c.guest == nil:
		return errNotImplemented("The namespace's own $management node")
	case node.kind == guestNode:
		c.attachGuestRequests(l, node)
		c.idle.add(l)
		return nil
	}

	needs := []claim{{node.path, auth.Send}}
	if node.kind == managementNode {
		needs[0].anyOf = auth.Send | auth.Listen // each operation asks for its own
	} else if l.Sending() {
		needs[0].anyOf = auth.Listen
	}
	entity, err := c.reach(node, needs[0])
	switch destination, _ := l.Request.Properties.Get(string(destinationKey)); {
	case err != nil:
		if c.guestOwns(node, err) {
			err = c.attachGuest(l, node)
		}
	case node.kind == managementNode:
		c.attachRPC(l, node, maxManagementRequest)
	case l.Sending():
		err = c.attachReceiver(l, entity)
	case destination == nil:
		err = c.attachSender(l, entity, entity, nil)
	default:
		var need claim
		need, err = c.attachViaSender(l, entity, destination)
		needs = append(needs, need)
	}
	if err == nil {
		c.idle.add(l)
		c.access.watch(l, needs)
	}
	return err
}

// reach checks access first, so that a stranger cannot learn which entities exist.
func (c *connection) reach(n node, need claim) (entity, error) {
	if err := c.access.check(need); err != nil {
		return entity{}, err
	}
	return n.find(c.namespace)
}

// checkSupported refuses a link that would otherwise seem to do what it asks.
func checkSupported(a *amqp.Attach) error {
	switch source, target := a.Source, a.Target; {
	case source != nil && source.Dynamic, target != nil && target.Dynamic:
		return errNotImplemented("A dynamic node")
	case a.Role == amqp.Receiver && source != nil && source.DistributionMode == "copy":
		return errNotImplemented("Browsing through a link (distribution-mode copy)")
	}
	return nil
}

// dismiss ends a link from our side.
func dismiss(l *amqp.Link, why *amqp.Error) {
	if s, ok := l.Value.(*sender); ok {
		s.retire(why)
		return
	}
	l.Detach(why)
	switch end := l.Value.(type) { // now, since the client may never answer
	case *receiver:
		end.end(false)
	case dialect.Source:
		end.Close()
	}
}

// Message implements amqp.Handler.
func (c *connection) Message(l *amqp.Link, m amqp.Message) {
	switch end := l.Value.(type) {
	case *sender:
		end.send(m)
	case *requestLink:
		c.postBatches()
		end.take(m)
	case *coordinator:
		c.postBatches()
		end.take(m)
	}
}

// Credit implements amqp.Handler.
func (c *connection) Credit(l *amqp.Link, credit amqp.Credit) {
	switch end := l.Value.(type) {
	case *receiver:
		c.postBatches() // a message abandoned before this flow is the next one served
		end.takeCredit(credit)
	case topicPeeker:
		if credit.Limit > 0 {
			l.Detach(errTopicReceiver)
		}
	case *replyLink:
		if credit.Drain {
			l.FinishDrain(credit.Limit)
		}
	case dialect.Source:
		end.Credit(credit)
	}
}

// Settlement implements amqp.Handler.
func (c *connection) Settlement(l *amqp.Link, s amqp.Settlement) {
	if r, ok := l.Value.(*receiver); ok {
		r.settle(s)
	} else if !s.Settled {
		l.Settle(s.ID, amqp.State{Kind: amqp.Accepted})
	}
}

// PartLost implements amqp.Handler.
func (c *connection) PartLost(txnID []byte) { c.transactions.failPart(txnID, errPartLost, "") }

// Written implements amqp.Handler.
func (c *connection) Written(l *amqp.Link, n int) {
	switch end := l.Value.(type) {
	case *receiver:
		end.written(n)
	case *replyLink:
		end.written(n)
	case dialect.Source:
		end.Written(n)
	}
}

// Detached implements amqp.Handler.
func (c *connection) Detached(l *amqp.Link, e amqp.Ending) {
	c.access.forget(l)
	c.idle.forget(l)
	if l == c.cbsSender {
		c.cbsSender = nil
	}
	switch end := l.Value.(type) {
	case *receiver:
		c.postBatches() // while its session is still held
		end.end(!e.Orderly && !c.dismissed.Load())
	case *sender:
		c.postBatches()
		end.end()
	case *coordinator:
		end.end()
	case *replyLink:
		c.dropReplyLink(end)
	case dialect.Source:
		end.Close()
	}
}

// Flush implements amqp.Handler. It comes before every read, so this is where a
// client that is faster than its queues is held back.
func (c *connection) Flush() {
	c.postBatches()
	for c.posted.Load() >= maxPosted {
		select {
		case <-c.caughtUp:
		case <-c.engine.Context().Done():
			return
		}
	}
}

// postBatches gives the queues what the links have gathered since the last read.
// It runs on the reader. Sends go last, since they may have to wait for room.
func (c *connection) postBatches() {
	for _, r := range c.settling {
		r.postBatch()
	}
	for _, s := range c.sending {
		s.submitBatch()
	}
	clear(c.settling)
	clear(c.sending)
	c.settling, c.sending = c.settling[:0], c.sending[:0]
}

// post gives a queue a command without waiting for room, so that a flood of
// sends cannot hold up the receivers that would end it. reply may be nil.
func (c *connection) post(port command.Port, cmd command.Command, reply func(*command.Reply)) {
	c.posted.Add(1)
	port.Post(cmd, func(r *command.Reply) {
		if reply != nil {
			reply(r)
		}
		if c.posted.Add(-1) == maxPosted-1 {
			select {
			case c.caughtUp <- struct{}{}:
			default:
			}
		}
	})
}

// spawn runs f beside the reader. Its panic ends this connection alone.
func (c *connection) spawn(f func()) {
	c.work.Go(func() {
		defer func() {
			if p := recover(); p != nil {
				c.log.Error("an AMQP request panicked", "cause", p, "stack", string(debug.Stack()))
				c.engine.Close(amqp.Errorf(amqp.InternalError, "The server failed. See its log."))
			}
		}()
		f()
	})
}

// clockLead is how far the broker's clock is ahead of the clients'. They compare
// our times with their own clocks, so every time is translated at the wire.
type clockLead time.Duration

func (f *Front) lead() clockLead { return clockLead(clockx.Offset(f.namespace.Clock())) }

func (l clockLead) toWire(t time.Time) time.Time   { return t.Add(-time.Duration(l)) }
func (l clockLead) fromWire(t time.Time) time.Time { return t.Add(time.Duration(l)) }

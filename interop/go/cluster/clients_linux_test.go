package cluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

const (
	// callLimit is longer than a lease, so that calls are still waiting when a paused owner wakes.
	callLimit = 8 * time.Second

	// settleLimit ends a settlement before the SDK tries it again, which it does after
	// 3 to 5 seconds whatever its options. Its pause would pass for the cluster's.
	settleLimit = 2 * time.Second
)

// dial gives a client that does not retry, so that each try is in the history.
// Neither does it mend its connection, so it is replaced after an error.
func (n *node) dial() (*sb.Client, error) {
	return sb.NewClientFromConnectionString(n.connectionString(), &sb.ClientOptions{RetryOptions: sb.RetryOptions{MaxRetries: -1}})
}

// A recorder makes calls with the SDK, and writes down what comes of them. It is safe for concurrent use.
type recorder struct {
	mu sync.Mutex
	history
	failures []failure // to explain a stall
}

type failure struct {
	span
	call string
	err  error
}

// explain lists the last calls that failed, of those that have a word in their names.
func (r *recorder) explain(word string, since moment) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines []string
	for _, f := range r.failures {
		if f.end > since && strings.Contains(f.call, word) {
			lines = append(lines, fmt.Sprintf("%s  %s, after %.1f s: %.110s", clockOf(f.end), f.call, (f.end-f.begin).Seconds(), f.err))
		}
	}
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// timed makes a call, and then notes it with the lock held.
func (r *recorder) timed(ctx context.Context, limit time.Duration, name string, call func(context.Context) error, note func(span)) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	begin := now()
	err := call(ctx)
	end := now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if note(span{begin, end, err == nil}); err != nil {
		r.failures = append(r.failures, failure{span{begin, end, false}, name, err})
	}
	return err
}

// A route is where messages are sent, and the places where they arrive.
type route struct {
	to     string
	places []string
}

func direct(queue string) route { return route{queue, []string{queue}} }

func bodyOf(id string) []byte {
	digest := sha256.Sum256([]byte(id))
	return append([]byte(id), bytes.Repeat(digest[:], int(digest[0])%32)...)
}

// A producer is for one goroutine.
type producer struct {
	*recorder
	route
	node            *node
	client          *sb.Client // nil until it is needed
	sender          *sb.Sender
	session, newest string
}

func (r *recorder) producer(through *node, to route, session string) *producer {
	return &producer{recorder: r, route: to, node: through, session: session}
}

func (p *producer) close() {
	if p.client != nil {
		discard(p.client)
		p.client = nil
	}
}

func (p *producer) send(ctx context.Context, id string) (err error) {
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	if p.client == nil {
		if p.client, err = p.node.dial(); err == nil {
			p.sender, err = p.client.NewSender(p.to, nil)
		}
		if err != nil {
			return err
		}
	}
	m := &sb.Message{MessageID: &id, Body: bodyOf(id)}
	if p.session != "" {
		m.SessionID = &p.session
	}
	return p.timed(ctx, callLimit, fmt.Sprintf("send for %s through %s", p.places[0], p.node), func(ctx context.Context) error { return p.sender.SendMessage(ctx, m, nil) }, func(s span) {
		for _, place := range p.places {
			p.sends = append(p.sends, &send{s, message{place, id}, p.node.number, p.session, p.newest})
		}
		if s.confirmed && p.session != "" {
			p.newest = id
		}
	})
}

// run sends until ctx ends, and repeats each message until it is confirmed.
func (p *producer) run(ctx context.Context, pace time.Duration) {
	defer p.close()
	for n := 0; ctx.Err() == nil; pause(ctx, rand.N(2*pace)) {
		if p.send(ctx, fmt.Sprintf("m%d-%d", p.node.number, n)) == nil {
			n++
		}
	}
}

// A consumer is one receiver, for one goroutine. After an error it is only to be closed.
type consumer struct {
	*recorder
	receiver
	name   string
	client *sb.Client
	holder *holder
	held   []held
}

type receiver interface {
	ReceiveMessages(context.Context, int, *sb.ReceiveMessagesOptions) ([]*sb.ReceivedMessage, error)
	CompleteMessage(context.Context, *sb.ReceivedMessage, *sb.CompleteMessageOptions) error
}

type held struct {
	*sb.ReceivedMessage
	delivery *delivery
}

func (r *recorder) consumer(ctx context.Context, through *node, place, session string) (*consumer, error) {
	client, err := through.dial()
	if err != nil {
		return nil, err
	}
	c := &consumer{recorder: r, client: client, name: fmt.Sprintf("%s %s through %s", place, session, through)}
	err = r.timed(ctx, callLimit, "accept at "+c.name, func(ctx context.Context) (err error) {
		if session != "" {
			c.receiver, err = client.AcceptSessionForQueue(ctx, place, session, nil)
		} else {
			c.receiver, err = client.NewReceiverForQueue(place, nil) // a subscription's path serves too
		}
		return err
	}, func(s span) {
		if c.holder = (&holder{s, place, session}); s.confirmed {
			r.holders = append(r.holders, c.holder)
		}
	})
	if err != nil {
		c.close()
	}
	return c, err
}

func (c *consumer) close() { discard(c.client) }

// receive asks for one message only, since the SDK gives back what arrives on spare credit, out of turn.
func (c *consumer) receive(ctx context.Context, wait time.Duration) error {
	var got []*sb.ReceivedMessage
	return c.timed(ctx, wait, "receive at "+c.name, func(ctx context.Context) (err error) {
		if got, err = c.ReceiveMessages(ctx, 1, nil); err == nil && len(got) == 0 {
			return errors.New("no message came")
		}
		return err
	}, func(s span) {
		for _, m := range got {
			d := &delivery{message{c.holder.place, m.MessageID}, c.holder, *m.SequenceNumber, bytes.Equal(m.Body, bodyOf(m.MessageID)), s.end, nil}
			c.deliveries, c.held = append(c.deliveries, d), append(c.held, held{m, d})
		}
	})
}

// complete settles the oldest message that is held.
func (c *consumer) complete(ctx context.Context, limit time.Duration) error {
	m := c.held[0]
	c.held = c.held[1:]
	return c.timed(ctx, limit, "complete at "+c.name, func(ctx context.Context) error { return c.CompleteMessage(ctx, m.ReceivedMessage, nil) },
		func(s span) { m.delivery.completion = &s })
}

// hold waits for a message, and first for its session if one is named. It belongs on the test's goroutine.
func (r *recorder) hold(through *node, queue, session string) (c *consumer) {
	through.t.Helper()
	ctx := through.t.Context()
	eventually(through.t, "a message from "+queue, func() (err error) {
		if c, err = r.consumer(ctx, through, queue, session); err != nil {
			return err
		}
		if err = c.receive(ctx, callLimit); err != nil {
			c.close()
		}
		return err
	})
	return c
}

// consume opens receivers, one after another, until ctx ends. Each gives up after wait, and holds a
// message for up to dwell. They are short-lived, since a new one must get nothing stale.
func (r *recorder) consume(ctx context.Context, through *node, place string, sessions []string, wait, dwell time.Duration) {
	for ; ctx.Err() == nil; pause(ctx, rand.N(100*time.Millisecond)) {
		session := ""
		if sessions != nil {
			session = sessions[rand.N(len(sessions))]
		}
		c, err := r.consumer(ctx, through, place, session)
		if err != nil {
			continue
		}
		for left := 5 + rand.N(30); left > 0 && c.receive(ctx, wait) == nil; left-- {
			if pause(ctx, rand.N(dwell+1)); c.complete(ctx, settleLimit) != nil {
				break
			}
		}
		c.close()
	}
}

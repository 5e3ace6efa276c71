package interop

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"
)

// load is senders and receivers, each on its own connection, who note every call
// in a ledger. Each works until its first call whose outcome is unknown.
type load struct {
	t      *testing.T
	ledger *ledger
	ctx    context.Context
	cancel context.CancelFunc
	apps   []*app

	workers                   sync.WaitGroup
	sent, refusals, completed atomic.Int64
	progress                  chan struct{}
	failed                    chan error // the first error that ended a worker
}

func startLoad(t *testing.T, p *process, book *ledger) *load {
	t.Helper()
	l := &load{t: t, ledger: book, progress: make(chan struct{}, 1), failed: make(chan error, 1)}
	l.ctx, l.cancel = context.WithCancel(patient(t))
	t.Cleanup(l.stop)
	run := func(work func() error) {
		l.workers.Go(func() { offer(l.failed, work()) })
	}
	for range 4 {
		a := p.connect(orders)
		l.apps = append(l.apps, a)
		run(func() error { return l.produce(a.sender) })
	}
	for range 2 {
		a := p.connect(orders)
		l.apps = append(l.apps, a)
		r := a.receiver()
		run(func() error { return l.consume(r) })
	}
	return l
}

func offer[T any](c chan<- T, v T) {
	select {
	case c <- v:
	default:
	}
}

// produce sends batches of one to five, and spoils every tenth so that the server
// refuses it whole.
func (l *load) produce(sender *sb.Sender) error {
	var confirmed *send
	for i := 1; ; i++ {
		s := l.ledger.beginSend(1+i%5, confirmed)
		var messages []*sb.Message
		for _, id := range s.ids {
			messages = append(messages, &sb.Message{MessageID: &id, Body: bodyOf(id, l.ledger.bodySize)})
		}
		if i%10 == 2 {
			withOversizedProperty(messages[len(messages)-1])
		}
		var err error
		if len(messages) == 1 {
			err = sender.SendMessage(l.ctx, messages[0], nil)
		} else {
			err = sendBatch(l.ctx, sender, messages...)
		}
		result := outcomeOf(err)
		l.ledger.endSend(s, result)
		switch result {
		case done:
			confirmed = s
			l.sent.Add(int64(len(messages)))
		case refused:
			l.refusals.Add(1)
		case unknown:
			return err
		}
		offer(l.progress, struct{}{})
	}
}

// outcomeOf classes a send. Only these conditions promise that nothing changed.
func outcomeOf(err error) outcome {
	if err == nil {
		return done
	}
	if e, ok := errors.AsType[*amqp.Error](err); ok {
		switch e.Condition {
		case amqp.ErrCondMessageSizeExceeded, amqp.ErrCondResourceLimitExceeded, "com.microsoft:server-busy":
			return refused
		}
	}
	return unknown
}

// consume leaves some messages locked, for the fault to find. A completion that
// fails is never classed as refused, because the SDK retries settlements whatever
// its options say.
func (l *load) consume(r *sb.Receiver) error {
	for {
		got, err := r.ReceiveMessages(l.ctx, 5, nil)
		if err != nil {
			return err
		}
		for _, m := range got {
			l.ledger.delivered(m)
			if rand.N(5) == 0 {
				continue
			}
			l.ledger.completing(m.MessageID, unknown)
			if err := r.CompleteMessage(l.ctx, m, nil); err != nil {
				return err
			}
			l.ledger.completing(m.MessageID, done)
			l.completed.Add(1)
			offer(l.progress, struct{}{})
		}
	}
}

// runFor returns once n more messages are confirmed, and the server has also
// refused a send and confirmed a completion. It returns early with a worker's error.
func (l *load) runFor(n int64) error {
	sent, refusals, completed := l.sent.Load(), l.refusals.Load(), l.completed.Load()
	for l.sent.Load() < sent+n || l.refusals.Load() == refusals || l.completed.Load() == completed {
		select {
		case <-l.progress:
		case err := <-l.failed:
			return err
		}
	}
	return nil
}

func (l *load) stop() {
	l.cancel()
	l.workers.Wait()
	for _, a := range l.apps {
		a.close()
	}
}

// drainAndAudit empties the server's queue, and holds what it found against the ledger.
func drainAndAudit(t *testing.T, p *process, book *ledger) {
	t.Helper()
	t.Log(book)
	const last = "end of the queue"
	a := p.connect(orders)
	a.send(last)
	r := a.deletingReceiver()
	var left []*sb.ReceivedMessage
	for len(left) == 0 || left[len(left)-1].MessageID != last {
		got, err := r.ReceiveMessages(a.ctx, 500, &sb.ReceiveMessagesOptions{TimeAfterFirstMessage: 20 * time.Millisecond})
		check(t, err)
		left = append(left, got...)
	}
	left = left[:len(left)-1]
	a.peek(r)
	a.peek(a.deadLetterReceiver())

	t.Logf("%d messages were left", len(left))
	if faults := book.audit(left); len(faults) > 0 {
		t.Fatalf("%d broken promises, among them %q", len(faults), faults[:min(len(faults), 20)])
	}
}

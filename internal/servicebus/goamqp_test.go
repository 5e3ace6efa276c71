package servicebus

import (
	"bytes"
	"context"
	"strconv"
	"sync"
	"testing"

	goamqp "github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/broker"
)

func (w *world) plainSession() *goamqp.Session {
	conn, err := goamqp.NewConn(w.ctx, w.pipe(), &goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain(rootKey.Name, rootKey.Secret)})
	w.check(err)
	w.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(w.ctx, nil)
	w.check(err)
	return session
}

// Each message is released once and abandoned once before it is accepted.
func TestPlainClientsCompeteAndCompleteEachMessageOnce(t *testing.T) {
	const senders, each = 3, 200
	inWorld(t, func(w *world) {
		ctx, finish := context.WithCancel(w.ctx)
		defer finish()
		var mu sync.Mutex
		seen, completed := map[string]int{}, 0
		handle := func(r *goamqp.Receiver, m *goamqp.Message) error {
			mu.Lock()
			seen[string(m.GetData())]++
			turn := seen[string(m.GetData())]
			mu.Unlock()
			if want := uint32(max(turn-2, 0)); turn > 3 || m.Header.DeliveryCount != want {
				w.Errorf("delivery %d of %s has the count %d", turn, m.GetData(), m.Header.DeliveryCount)
			}
			switch turn {
			case 1:
				return r.ReleaseMessage(w.ctx, m)
			case 2:
				return r.ModifyMessage(w.ctx, m, nil)
			}
			err := r.AcceptMessage(w.ctx, m)
			mu.Lock()
			defer mu.Unlock()
			if completed++; completed == senders*each {
				finish()
			}
			return err
		}

		var group errgroup.Group
		for _, mode := range []goamqp.ReceiverSettleMode{goamqp.ReceiverSettleModeFirst, goamqp.ReceiverSettleModeSecond, goamqp.ReceiverSettleModeFirst} {
			r, err := w.plainSession().NewReceiver(ctx, "q", &goamqp.ReceiverOptions{Credit: 16, SettlementMode: &mode})
			w.check(err)
			group.Go(func() error {
				for {
					m, err := r.Receive(ctx, nil)
					if ctx.Err() != nil {
						return nil
					}
					if err == nil {
						err = handle(r, m)
					}
					if err != nil {
						return err
					}
				}
			})
		}
		for i := range senders {
			s, err := w.plainSession().NewSender(ctx, "q", nil)
			w.check(err)
			group.Go(func() (err error) {
				for n := 0; n < each && err == nil; n++ {
					err = s.Send(w.ctx, goamqp.NewMessage([]byte(strconv.Itoa(i*each+n))), nil)
				}
				return err
			})
		}
		w.check(group.Wait())
		w.equal(len(seen), senders*each)
		w.equal(w.stats(w.q), broker.Stats{})
	})
}

func TestLargestMessageGoesInAndComesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		w.create("large", broker.QueueConfig{MaxMessageSizeInKilobytes: largestMessage >> 10})
		session := w.plainSession()
		sender, err := session.NewSender(w.ctx, "large", nil)
		w.check(err)
		body := bytes.Repeat([]byte("0123456"), largestMessage/7-10)
		w.check(sender.Send(w.ctx, goamqp.NewMessage(body), nil))
		receiver, err := session.NewReceiver(w.ctx, "large", nil)
		w.check(err)
		m, err := receiver.Receive(w.ctx, nil)
		w.check(err)
		if !bytes.Equal(m.GetData(), body) {
			w.Fatalf("got %d bytes that differ from the %d sent", len(m.GetData()), len(body))
		}
		w.check(receiver.AcceptMessage(w.ctx, m))
	})
}

package amqp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func dial(t *testing.T, addr string, options *goamqp.ConnOptions) *goamqp.Session {
	t.Helper()
	conn, err := goamqp.Dial(testContext(t), "amqp://"+addr, options)
	check(t, err)
	t.Cleanup(func() { check(t, conn.Close()) })
	session, err := conn.NewSession(testContext(t), nil)
	check(t, err)
	return session
}

func links(t *testing.T, s *goamqp.Session, options *goamqp.ReceiverOptions) (*goamqp.Sender, *goamqp.Receiver) {
	t.Helper()
	sender, err := s.NewSender(testContext(t), "q", nil)
	check(t, err)
	receiver, err := s.NewReceiver(testContext(t), "q", options)
	check(t, err)
	return sender, receiver
}

func TestGoAMQPSendsAndReceives(t *testing.T) {
	second, settled := goamqp.ReceiverSettleModeSecond, goamqp.SenderSettleModeSettled
	for name, c := range map[string]struct {
		conn     goamqp.ConnOptions
		receiver goamqp.ReceiverOptions
	}{
		"no SASL":                  {},
		"anonymous, settle second": {goamqp.ConnOptions{SASLType: goamqp.SASLTypeAnonymous()}, goamqp.ReceiverOptions{SettlementMode: &second}},
		"plain, sent settled":      {goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain("user", "key")}, goamqp.ReceiverOptions{RequestedSenderSettleMode: &settled}},
		"small frames":             {conn: goamqp.ConnOptions{MaxFrameSize: 600}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, session := testContext(t), dial(t, newRelay().listen(t), &c.conn)
			sender, receiver := links(t, session, &c.receiver)
			equal(t, sender.MaxMessageSize(), 1<<20)
			for _, size := range []int{1, 1000, 900_000} {
				sent := goamqp.NewMessage(make([]byte, size))
				_, _ = rand.NewChaCha8([32]byte{}).Read(sent.Data[0])
				sent.Properties = &goamqp.MessageProperties{MessageID: uint64(size)}
				sent.ApplicationProperties = map[string]any{"n": int16(-1), "list": []string{"a"}}
				check(t, sender.Send(ctx, sent, nil))
				got, err := receiver.Receive(ctx, nil)
				check(t, err)
				if !bytes.Equal(got.GetData(), sent.GetData()) {
					t.Fatalf("a body of %d bytes changed", size)
				}
				equal(t, got.Properties, sent.Properties)
				equal(t, got.ApplicationProperties, sent.ApplicationProperties)
				check(t, receiver.AcceptMessage(ctx, got))
			}
			check(t, errors.Join(sender.Close(ctx), receiver.Close(ctx), session.Close(ctx)))
		})
	}
}

func TestGoAMQPOutcomes(t *testing.T) {
	ctx, r := testContext(t), newRelay()
	sender, receiver := links(t, dial(t, r.listen(t), nil), &goamqp.ReceiverOptions{SettlementMode: goamqp.ReceiverSettleModeSecond.Ptr()})
	one := func() *goamqp.Message {
		check(t, sender.Send(ctx, goamqp.NewMessage([]byte("m")), nil))
		m, err := receiver.Receive(ctx, nil)
		check(t, err)
		return m
	}
	check(t, receiver.ReleaseMessage(ctx, one()))
	equal(t, <-r.outcomes, amqp.State{Kind: amqp.Released})

	check(t, receiver.ModifyMessage(ctx, one(), &goamqp.ModifyMessageOptions{UndeliverableHere: true, Annotations: goamqp.Annotations{"k": "v"}}))
	equal(t, <-r.outcomes, amqp.State{Kind: amqp.Modified, UndeliverableHere: true, Annotations: codec.Map{{Key: codec.Symbol("k"), Value: "v"}}})

	check(t, receiver.RejectMessage(ctx, one(), &goamqp.Error{Condition: "c", Description: "d", Info: map[string]any{"k": true}}))
	equal(t, <-r.outcomes, amqp.State{Kind: amqp.Rejected, Error: &amqp.Error{Condition: "c", Description: "d", Info: codec.Map{{Key: "k", Value: true}}}})
}

func TestGoAMQPDrains(t *testing.T) {
	ctx := testContext(t)
	sender, receiver := links(t, dial(t, newRelay().listen(t), nil), &goamqp.ReceiverOptions{Credit: -1})
	for range 3 {
		check(t, sender.Send(ctx, goamqp.NewMessage([]byte("m")), nil))
		check(t, receiver.IssueCredit(5))
		m, err := receiver.Receive(ctx, nil)
		check(t, err)
		check(t, receiver.DrainCredit(ctx, nil))
		check(t, receiver.AcceptMessage(ctx, m))
	}
}

func TestGoAMQPSeesRefusals(t *testing.T) {
	ctx, addr := testContext(t), newRelay().listen(t)
	if _, err := goamqp.Dial(ctx, "amqp://"+addr, &goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain("user", "wrong")}); err == nil {
		t.Error("a wrong key connected")
	}
	session := dial(t, addr, nil)
	_, err := session.NewSender(ctx, "missing", nil)
	if e, ok := errors.AsType[*goamqp.Error](err); !ok || e.Condition != goamqp.ErrCondNotFound {
		t.Errorf("got %v, want not-found", err)
	}
	links(t, session, nil)
}

func TestGoAMQPIsUnharmedByAnotherConnectionsBadFrame(t *testing.T) {
	addr := newRelay().listen(t)
	sender, _ := links(t, dial(t, addr, nil), nil)
	bad := amqptest.Dial(t, addr)
	bad.Open(amqp.Open{})
	bad.Write(bytes.Repeat([]byte{0xff}, 1<<20)) // the error must outlive all this unread input
	bad.ExpectClose(amqp.FramingError)
	check(t, sender.Send(testContext(t), goamqp.NewMessage([]byte("m")), nil))
}

func TestGoAMQPUnderLoad(t *testing.T) {
	// Past half of our session window and all of the client's.
	const senders, each = 32, 300
	addr := newRelay().listen(t)
	group, ctx := errgroup.WithContext(testContext(t))
	sender, err := dial(t, addr, nil).NewSender(ctx, "q", nil)
	check(t, err)
	_, receiver := links(t, dial(t, addr, nil), &goamqp.ReceiverOptions{Credit: 256})
	for s := range senders {
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = sender.Send(ctx, goamqp.NewMessage(fmt.Appendf(nil, "%d/%d", s, i)), nil)
			}
			return err
		})
	}
	seen := map[string]bool{}
	for range senders * each {
		m, err := receiver.Receive(ctx, nil)
		check(t, err)
		seen[string(m.GetData())] = true
		check(t, receiver.AcceptMessage(ctx, m))
	}
	check(t, group.Wait())
	equal(t, len(seen), senders*each)
}

package eventhubs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	goamqp "github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func from(expression string) *goamqp.ReceiverOptions {
	return &goamqp.ReceiverOptions{Filters: []goamqp.LinkFilter{goamqp.NewSelectorFilter("amqp.annotation.x-opt-" + expression)}}
}

func TestASingleEventKeepsItsSections(t *testing.T) {
	inWorld(t, inMemory, func(w *world) {
		sent := &goamqp.Message{
			Header: &goamqp.MessageHeader{Durable: true, Priority: 4}, Annotations: goamqp.Annotations{"x-opt-partition-key": "device-1"},
			Properties: &goamqp.MessageProperties{MessageID: uint64(7)}, Value: int32(1), Footer: goamqp.Annotations{"sum": "x"},
		}
		w.check(must(w.NewSender(w.ctx, "amqps://localhost:5671/HUB", nil)).Send(w.ctx, sent, nil))
		w.fill([]byte("last"))
		r := must(w.NewReceiver(w.ctx, partition0, &goamqp.ReceiverOptions{DesiredCapabilities: []string{"com.microsoft:enable-receiver-runtime-metric"}}))
		got := must(r.Receive(w.ctx, nil))
		w.equal([]any{got.Header, got.Properties, got.Value, got.Footer}, []any{sent.Header, sent.Properties, sent.Value, sent.Footer})
		w.equal([]any{got.Annotations["x-opt-partition-key"], got.Annotations["x-opt-offset"], len(got.Annotations)}, []any{"device-1", "0", 4})
		w.equal(got.DeliveryAnnotations["last_enqueued_sequence_number"], int64(1))
	})
}

func TestWhatAHubCannotDoIsRefusedByName(t *testing.T) {
	inWorld(t, inMemory, func(w *world) {
		for address, text := range map[string]string{"hub/Publishers/p": "publisher", partition0: "consumer group", "hub/Partitions/0/x": "no address"} {
			_, err := w.NewSender(w.ctx, address, nil)
			condition := goamqp.ErrCondNotAllowed
			if text == "publisher" {
				condition = goamqp.ErrCondNotImplemented
			}
			w.wantError(err, condition, text)
		}
		_, err := w.NewSender(w.ctx, "hub/Partitions/0", &goamqp.SenderOptions{DesiredCapabilities: []string{"com.microsoft:idempotent-producer"}})
		w.wantError(err, goamqp.ErrCondNotImplemented, "idempotent")
		_, err = w.NewReceiver(w.ctx, "hub/Partitions/0", nil)
		w.wantError(err, goamqp.ErrCondNotAllowed, "hub/ConsumerGroups/GROUP")
		_, err = w.NewReceiver(w.ctx, partition0, from("offset < '1'"))
		w.wantError(err, goamqp.ErrCondNotAllowed, "cannot be read")
		_, err = w.NewReceiver(w.ctx, partition0, &goamqp.ReceiverOptions{Properties: map[string]any{"com.microsoft:epoch": "1"}})
		w.wantError(err, goamqp.ErrCondNotAllowed, "must be a long")

		send := func(m *goamqp.Message) error {
			return must(w.NewSender(w.ctx, "hub/Partitions/0", nil)).Send(w.ctx, m, nil)
		}
		w.wantError(send(&goamqp.Message{Format: batchFormat, Data: [][]byte{encoded(nil), []byte("text")}}), goamqp.ErrCondDecodeError, "event 2")
		w.wantError(send(&goamqp.Message{Format: 1, Value: "x"}), goamqp.ErrCondNotImplemented, "format")
		w.wantError(send(&goamqp.Message{Annotations: goamqp.Annotations{"x-opt-partition-key": 1}, Value: "x"}), goamqp.ErrCondNotAllowed, "must be a string")
		w.equal([]any{w.partition().Next, len(w.partition().Readers)}, []any{int64(0), 0})
	})
}

func TestASendInATransactionIsRefusedAndDoomsIt(t *testing.T) {
	const declare, discharge uint64 = 0x31, 0x32
	inWorld(t, inMemory, func(w *world) {
		queue := must(w.manager.Namespace().CreateQueue(w.ctx, "q", broker.QueueConfig{}))
		c := amqptest.New(w, w.dial())
		c.SASL("PLAIN", []byte("\x00"+rootKey.Name+"\x00"+rootKey.Secret))
		c.Open(amqp.Open{})
		link := func(channel uint16, address string) func(txnID, message []byte) amqp.State {
			s, attach := c.Begin(channel, 1000), amqptest.Sender(0, address)
			attach.Target.Coordinator = address == ""
			s.Attach(attach)
			amqptest.Expect[*amqp.Flow](c)
			return func(txnID, message []byte) amqp.State {
				s.DeliverAs(amqp.Transfer{State: amqp.State{TxnID: txnID}}, message)
				return amqptest.Expect[*amqp.Disposition](c).State
			}
		}
		order := func(code uint64, fields ...any) []byte {
			return must(codec.Append(codec.AppendDescriptor(nil, codec.SectionValue), codec.Described{Descriptor: code, Value: codec.List(fields)}))
		}
		coordinator, toQueue, toHub := link(0, ""), link(1, "q"), link(2, "hub/Partitions/0")
		id := coordinator(nil, order(declare)).TxnID
		w.equal(toQueue(id, encoded(nil)).Kind, amqp.Accepted)
		refusal := toHub(id, encoded(nil)).Error
		w.equal([]any{refusal.Condition, strings.Contains(refusal.Description, "event hub within a transaction")}, []any{amqp.NotImplemented, true})
		w.equal(coordinator(nil, order(discharge, id, false)).Error.Condition, amqp.TransactionRollback)
		w.equal([]any{must(queue.Stats(w.ctx)).Active, w.partition().Next}, []any{0, int64(0)})

		w.equal(toHub(nil, encoded(nil)).Kind, amqp.Accepted)
		w.equal(w.partition().Next, int64(1))
	})
}

// A reader must never take a store that it cannot read for a partition that has expired.
func TestAReaderSkipsNothingWhileTheStoreIsAway(t *testing.T) {
	var store *storagetest.Faulty
	inWorld(t, func() (storage.Store, error) {
		store = storagetest.NewFaulty(storage.NewMemory())
		return store, nil
	}, func(w *world) {
		s, r := must(w.NewSender(w.ctx, "hub/Partitions/0", nil)), must(w.NewReceiver(w.ctx, partition0, nil))
		store.FailReads(errors.New("away"))
		w.fill([]byte("first"))
		_, err := r.Receive(w.ctx, nil)
		w.wantError(err, goamqp.ErrCondDetachForced, "Retry")

		store.FailAfterCommit(errors.New("away"))
		w.equal(s.Send(w.ctx, goamqp.NewMessage([]byte("in doubt")), nil) != nil, true)
		pass(5 * time.Second)
		_, err = w.NewReceiver(w.ctx, partition0, nil)
		w.wantError(err, "com.microsoft:server-busy", "Retry")

		store.FailReads(nil)
		pass(time.Second)
		w.check(s.Send(w.ctx, goamqp.NewMessage([]byte("last")), nil))
		r = must(w.NewReceiver(w.ctx, partition0, nil))
		for i, want := range []string{"first", "in doubt", "last"} {
			m := must(r.Receive(w.ctx, nil))
			w.equal([]any{string(m.GetData()), m.Annotations["x-opt-sequence-number"]}, []any{want, int64(i)})
		}
	})
}

func TestAReaderGetsNoMoreThanItsCredit(t *testing.T) {
	inWorld(t, inMemory, func(w *world) {
		w.fill(nil, nil, nil)
		r := must(w.NewReceiver(w.ctx, partition0, &goamqp.ReceiverOptions{Credit: -1}))
		w.check(r.IssueCredit(2))
		p := w.partition()
		w.equal(p.Behind(p.Readers[0]), int64(1))
		w.check(r.IssueCredit(10))
		synctest.Wait()
		w.check(r.DrainCredit(w.ctx, nil))
		w.fill(nil)
		p = w.partition()
		w.equal(p.Behind(p.Readers[0]), int64(1))
		w.check(r.IssueCredit(1))
		for i := range int64(4) {
			w.equal(must(r.Receive(w.ctx, nil)).Annotations["x-opt-sequence-number"], i)
		}
		w.check(r.Close(w.ctx))
		w.equal(len(w.partition().Readers), 0)
	})
}

func TestNobodyHearsOfAnEventBeforeItIsStored(t *testing.T) {
	var store *storagetest.Faulty
	inWorld(t, func() (storage.Store, error) {
		store = storagetest.NewFaulty(storage.NewMemory())
		return store, nil
	}, func(w *world) {
		s, r := must(w.NewSender(w.ctx, "hub/Partitions/0", nil)), must(w.NewReceiver(w.ctx, partition0, nil))
		hold, sent := store.HoldCommits(), make(chan error, 1)
		go func() { sent <- s.Send(w.ctx, goamqp.NewMessage([]byte("lost")), nil) }()
		synctest.Wait()
		w.equal([]any{len(sent), r.Prefetched() == nil}, []any{0, true})

		store.RefuseCommit(errors.New("no room"))
		hold.Release()
		_, err := r.Receive(w.ctx, nil)
		w.equal([]bool{<-sent != nil, err != nil}, []bool{true, true})
		pass(time.Minute) // the hub loads again
		w.fill([]byte("kept"))
		got := must(must(w.NewReceiver(w.ctx, partition0, nil)).Receive(w.ctx, nil))
		w.equal([]any{string(got.GetData()), got.Annotations["x-opt-sequence-number"]}, []any{"kept", int64(0)})
	})
}

// A start is found by a search over batches, so every place in and between them is tried.
func TestEveryStartFindsItsEvent(t *testing.T) {
	inWorld(t, inMemory, func(w *world) {
		random, s := rand.New(rand.NewPCG(1, 1)), must(w.NewSender(w.ctx, "hub/Partitions/0", nil))
		var all []map[string]int64
		r := must(w.NewReceiver(w.ctx, partition0, nil))
		for range 25 {
			batch := &goamqp.Message{Format: batchFormat}
			for range 1 + random.IntN(3) {
				batch.Data = append(batch.Data, encoded(make([]byte, random.IntN(300))))
			}
			w.check(s.Send(w.ctx, batch, nil))
			for range batch.Data {
				m := must(r.Receive(w.ctx, nil))
				w.check(r.AcceptMessage(w.ctx, m))
				var offset int64
				must(fmt.Sscan(m.Annotations["x-opt-offset"].(string), &offset))
				all = append(all, map[string]int64{
					"sequence-number": int64(len(all)), "offset": offset, "enqueued-time": m.Annotations["x-opt-enqueued-time"].(time.Time).UnixMilli(),
				})
			}
			pass(time.Duration(random.IntN(3)) * 4 * time.Minute)
		}
		first := w.partition().First
		if first == 0 {
			w.Fatal("nothing has expired")
		}
		for _, event := range all {
			for field, at := range event {
				for expression, least := range map[string]int64{fmt.Sprintf("> '%d'", at): at + 1, fmt.Sprintf(">= '%d'", at): at, fmt.Sprintf(">= '%d'", at-1): at - 1} {
					if want := slices.IndexFunc(all, func(e map[string]int64) bool { return e[field] >= least }); want >= 0 {
						r := must(w.NewReceiver(w.ctx, partition0, from(field+" "+expression)))
						w.equal([]any{field, expression, must(r.Receive(w.ctx, nil)).Annotations["x-opt-sequence-number"]}, []any{field, expression, max(int64(want), first)})
						w.check(r.Close(w.ctx))
					}
				}
			}
		}
	})
}

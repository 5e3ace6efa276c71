package consumers_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

func ExampleDispatch() {
	q, _, closeBroker := exampleQueue(broker.QueueConfig{},
		must(consumers.Envelope{OperationID: "op-1", Type: "Summarize", Version: "1"}.Message([]byte("a short text"))),
		must(consumers.Envelope{OperationID: "op-2", Type: "Summarize", Version: "2", PayloadLocation: "documents/7.pdf"}.Message(nil)),
		// Any SDK can write an envelope.
		broker.Message{ApplicationProperties: map[string]any{"operationId": "op-3", "messageType": "Summarize", "contractVersion": 3}})
	defer closeBroker()

	handler := must(consumers.Dispatch(map[consumers.Contract]consumers.Handler{
		{Type: "Summarize", Version: "1"}: func(_ context.Context, m *broker.ReceivedMessage) error {
			fmt.Printf("summarize %q\n", m.Body)
			return nil
		},
		{Type: "Summarize", Version: "2"}: func(_ context.Context, m *broker.ReceivedMessage) error {
			envelope, err := consumers.ReadEnvelope(m)
			if err != nil {
				return err
			}
			fmt.Println("summarize", envelope.PayloadLocation)
			return nil
		},
	}))
	running, stop := context.WithCancel(ctx)
	check(must(consumers.NewPool(q, handler, consumers.Config{OnError: func(error) { stop() }})).Run(running))

	dead := must(q.DeadLetters().Receive(ctx))
	fmt.Println(dead.DeadLetterReason)
	fmt.Println(dead.DeadLetterDescription)
	// Output:
	// summarize "a short text"
	// summarize documents/7.pdf
	// UnknownContractVersion
	// "Summarize" has no handler for version "3", only for ["1" "2"]: deploy a handler for it, and then replay the message
}

func TestAnEnvelopeSurvivesTheQueue(t *testing.T) {
	setup{}.run(t, func(w *world) {
		sent := consumers.Envelope{
			OperationID: strings.Repeat("é", 128), Type: "T", Version: "2.1", CorrelationID: "c", AuthorizationRef: "grant/7", PayloadLocation: "blob/7",
		}
		must(w.q.Send(ctx, must(sent.Message(nil))))
		m := must(w.q.Receive(ctx))
		if got := must(consumers.ReadEnvelope(m)); got != sent || m.MessageID != sent.OperationID {
			w.Errorf("got %+v with id %q, want %+v", got, m.MessageID, sent)
		}
		want := map[string]any{
			"operationId": sent.OperationID, "messageType": "T", "contractVersion": "2.1", "authorizationRef": "grant/7", "payloadLocation": "blob/7",
		}
		if !maps.Equal(m.ApplicationProperties, want) {
			w.Errorf("the properties are %v, want %v", m.ApplicationProperties, want)
		}
	})
}

func TestDispatchRunsOrDeadLetters(t *testing.T) {
	type properties = map[string]any
	for _, test := range []struct {
		change           properties
		reason, mentions string
	}{
		{change: properties{"contractVersion": int32(1)}},
		{change: properties{"contractVersion": 1.0, "operationId": [16]byte{1}}},
		{change: properties{"contractVersion": nil, "Contractversion": "1"}},
		{properties{"contractVersion": "1.0"}, "UnknownContractVersion", `only for ["1"]`},
		{properties{"messageType": "t"}, "UnknownMessageType", `only for ["T"]`},
		{properties{"operationId": nil}, "MalformedEnvelope", "operationId"},
		{properties{"operationId": 1.5}, "MalformedEnvelope", "operationId"},
		{properties{"operationId": strings.Repeat("x", 129)}, "MalformedEnvelope", "at most 128"},
		{properties{"messageType": ""}, "MalformedEnvelope", "messageType"},
		{properties{"contractVersion": true}, "MalformedEnvelope", "contractVersion"},
		{properties{"ContractVersion": "2"}, "MalformedEnvelope", "keep one"},
		{properties{"payloadLocation": 7}, "MalformedEnvelope", "payloadLocation"},
	} {
		setup{}.run(t, func(w *world) {
			all := properties{"operationId": "op", "messageType": "T", "contractVersion": "1"}
			maps.Copy(all, test.change)
			must(w.q.Send(ctx, broker.Message{ApplicationProperties: all}))
			w.start(consumers.Config{}, must(consumers.Dispatch(map[consumers.Contract]consumers.Handler{{Type: "T", Version: "1"}: succeed})))
			if test.reason == "" {
				w.wantCounts(broker.Counts{}, 0)
				return
			}
			dead := must(w.q.DeadLetters().Peek(ctx, 0, 1))
			if len(dead) != 1 || dead[0].DeadLetterReason != test.reason || !strings.Contains(dead[0].DeadLetterDescription, test.mentions) {
				w.Errorf("%v: the pool met %v, want %s and %q", test.change, w.reported(), test.reason, test.mentions)
			}
		})
	}
}

func TestAnOperationHasOneEffectAcrossVersions(t *testing.T) {
	setup{}.run(t, func(w *world) {
		store := consumers.NewMemoryStore[int](consumers.MemoryStoreConfig{})
		count := consumers.Idempotent(store, consumers.ByEnvelope, func(_ context.Context, tx *consumers.MemoryTx[int], _ *message) error {
			tx.Set("effects", tx.Get("effects")+1)
			return nil
		})
		for _, e := range [][2]string{{"a", "1"}, {"a", "2"}, {"b", "2"}} {
			m := must(consumers.Envelope{OperationID: e[0], Type: "T", Version: e[1]}.Message(nil))
			m.MessageID = ""
			must(w.q.Send(ctx, m))
		}
		w.start(consumers.Config{}, must(consumers.Dispatch(map[consumers.Contract]consumers.Handler{
			{Type: "T", Version: "1"}: count, {Type: "T", Version: "2"}: count,
		})))
		pass(time.Second)
		if w.wantCounts(broker.Counts{}, 0); store.Get("effects") != 2 {
			w.Errorf("%d effects, want 2", store.Get("effects"))
		}
	})
}

func TestBadContractsAreRefused(t *testing.T) {
	for _, handlers := range []map[consumers.Contract]consumers.Handler{nil, {{Type: "T"}: succeed}, {{Type: "T", Version: "1"}: nil}} {
		_, err := consumers.Dispatch(handlers)
		wantField(t, err, "handlers")
	}
	_, err := consumers.Envelope{OperationID: "op", Type: "T"}.Message(nil)
	wantField(t, err, "contractVersion")
}

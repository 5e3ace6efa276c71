package stress

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/stress/internal/model"
)

// This file translates between the model's words and the broker's.

// The answers that only a running namespace gives.
const (
	outcomeUnknown model.Failure = "outcome unknown"
	gaveUp         model.Failure = "gave up"
	shutDown       model.Failure = "shut down"
)

// An unknown outcome also matches its context's error, so it comes first.
var failures = []struct {
	err  error
	name model.Failure
}{
	{broker.ErrOutcomeUnknown, outcomeUnknown}, {context.Canceled, gaveUp},
	{broker.ErrClosed, shutDown}, {broker.ErrEntityNotFound, model.NoEntity},
	{broker.ErrEntityDisabled, model.Disabled}, {broker.ErrRuleNotFound, model.NoRule}, {broker.ErrEntityAlreadyExists, model.Exists},
	{broker.ErrMessageLockLost, model.LockLost}, {broker.ErrSessionLockLost, model.SessionLockLost},
	{broker.ErrSessionCannotBeLocked, model.SessionTaken}, {broker.ErrMessageNotFound, model.NotFound},
	{broker.ErrMessageSizeExceeded, model.TooLarge}, {broker.ErrQuotaExceeded, model.Full},
	{broker.ErrNotAllowed, model.NotAllowed}, {broker.ErrInvalidArgument, model.Invalid},
	{broker.ErrNoMessage, model.NoMessage}, {broker.ErrNoSession, model.NoSession},
}

const unexpected = "unexpected error: "

// answer returns r, or the failure that err stands for.
func answer(r model.Result, err error) model.Result {
	if err == nil {
		return r
	}
	for _, f := range failures {
		if errors.Is(err, f.err) {
			return model.Result{Err: f.name}
		}
	}
	return model.Result{Err: model.Failure(unexpected + err.Error())}
}

var epoch = time.Unix(0, 0)

func sinceEpoch(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return t.Sub(epoch)
}

func toTime(d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return epoch.Add(d)
}

func toConfig(c model.Config) broker.QueueConfig {
	return broker.QueueConfig{
		LockDuration: c.Lock, MaxDeliveryCount: c.MaxDeliveries, RequiresSession: c.Sessions,
		RequiresDuplicateDetection: c.Window > 0, DuplicateDetectionWindow: c.Window,
		DefaultTimeToLive: c.TTL, DeadLetterOnExpiration: c.KeepExpired,
		MaxSizeInMegabytes: c.MaxSize >> 20, MaxMessageSizeInKilobytes: c.MaxMessageSize >> 10,
		SendDisabled: c.SendDisabled, ReceiveDisabled: c.ReceiveDisabled, ForwardTo: c.ForwardTo, ForwardDeadLetteredMessagesTo: c.ForwardDeadTo,
		EnablePartitioning: c.Partitioned,
	}
}

func toTopicConfig(c model.Config) broker.TopicConfig {
	return broker.TopicConfig{
		RequiresDuplicateDetection: c.Window > 0, DuplicateDetectionWindow: c.Window, DefaultTimeToLive: c.TTL,
		MaxSizeInMegabytes: c.MaxSize >> 20, MaxMessageSizeInKilobytes: c.MaxMessageSize >> 10, SendDisabled: c.SendDisabled,
		EnablePartitioning: c.Partitioned,
	}
}

func toSubscriptionConfig(c model.Config) broker.SubscriptionConfig {
	return broker.SubscriptionConfig{
		LockDuration: c.Lock, MaxDeliveryCount: c.MaxDeliveries, RequiresSession: c.Sessions,
		DefaultTimeToLive: c.TTL, DeadLetterOnExpiration: c.KeepExpired, IgnoreFilterErrors: c.IgnoreFilterErrors,
		ReceiveDisabled: c.ReceiveDisabled, ForwardTo: c.ForwardTo, ForwardDeadLetteredMessagesTo: c.ForwardDeadTo,
	}
}

func toRules(rules []model.Rule) (converted []broker.Rule) {
	for _, r := range rules {
		c := broker.Rule{Name: r.Name, Filter: &broker.SQL{Expression: string(r.Filter)}}
		if r.Filter == model.XIsOne {
			c.Filter, c.Correlation = nil, &broker.CorrelationFilter{Properties: map[string]any{"x": "1"}}
		}
		if r.SetX != "" {
			c.Action = &broker.SQL{Expression: "SET x = '" + r.SetX + "'"}
		}
		converted = append(converted, c)
	}
	return converted
}

func toToken(t model.Token) (token broker.LockToken) {
	raw, _ := hex.DecodeString(string(t)) // fromToken made it
	copy(token[:], raw)
	return token
}

func fromToken(t broker.LockToken) model.Token {
	if t == (broker.LockToken{}) {
		return ""
	}
	return model.Token(hex.EncodeToString(t[:]))
}

func toBytes(b model.Blob) []byte { return append([]byte(b.Text), make([]byte, b.Padding)...) }

func fromBytes(b []byte) model.Blob {
	padding := bytes.Count(b, []byte{0})
	return model.Blob{Text: string(b[:len(b)-padding]), Padding: padding}
}

func toProperties(properties map[string]string) map[string]any {
	converted := map[string]any{}
	for name, value := range properties {
		converted[name] = value
	}
	return converted
}

func toMessages(messages ...model.Message) (converted []broker.Message) {
	for _, m := range messages {
		c := broker.Message{
			Body: toBytes(m.Body), MessageID: m.ID, PartitionKey: m.Key, SessionID: broker.SessionID(m.SessionID),
			TimeToLive: m.TTL, ScheduledEnqueueTime: toTime(m.ScheduledAt), ApplicationProperties: toProperties(m.Properties),
		}
		converted = append(converted, c)
	}
	return converted
}

// measured fills in the one thing that the model cannot work out.
func measured(m model.Message) model.Message {
	envelopes, err := broker.Envelopes(toMessages(m))
	if err != nil {
		panic(err)
	}
	m.Size = envelopes[0].Size
	return m
}

func toNumbers(numbers []int64) (converted []broker.SequenceNumber) {
	for _, n := range numbers {
		converted = append(converted, broker.SequenceNumber(n))
	}
	return converted
}

func toMode(op model.Op) broker.ReceiveMode {
	if op.Delete {
		return broker.ReceiveAndDelete
	}
	return broker.PeekLock
}

var outcomes = map[model.Kind]broker.Outcome{
	model.Complete: broker.Complete, model.Abandon: broker.Abandon, model.Defer: broker.Defer,
	model.DeadLetter: broker.DeadLetter, model.Release: broker.Release,
}

func settles(op model.Op) bool { return outcomes[op.Kind] != 0 }

func toSettlement(op model.Op) broker.Settlement {
	return broker.Settlement{Outcome: outcomes[op.Kind], Delay: op.Duration, Reason: op.Reason, Properties: toProperties(op.Properties)}
}

// toLocked returns as much of a message as a settlement or renewal needs.
func toLocked(op model.Op) *broker.ReceivedMessage {
	return &broker.ReceivedMessage{DeliveryInfo: broker.DeliveryInfo{LockToken: toToken(op.Lock)}}
}

func fromError(err error) model.Result { return answer(model.Result{}, err) }

func fromReceipts(receipts []broker.Receipt, err error) (r model.Result) {
	for _, receipt := range receipts {
		r.Receipts = append(r.Receipts, model.Receipt{Number: int64(receipt.SequenceNumber), Duplicate: receipt.Duplicate})
	}
	return answer(r, err)
}

var states = map[broker.State]string{broker.StateActive: "active", broker.StateDeferred: "deferred", broker.StateScheduled: "scheduled"}

func fromMessages(messages []*broker.ReceivedMessage, err error) (r model.Result) {
	for _, m := range messages {
		d := model.Delivery{
			Body: fromBytes(m.Body), SessionID: string(m.SessionID), Size: m.Size,
			Number: int64(m.SequenceNumber), State: states[m.State], Deliveries: m.DeliveryCount,
			Enqueued: sinceEpoch(m.EnqueuedTime), Expires: sinceEpoch(m.ExpiresAt),
			Origin: int64(m.EnqueuedSequenceNumber), DiedIn: strings.Replace(m.DeadLetterSource, "/Subscriptions/", "/", 1),
			Lock: fromToken(m.LockToken), Until: sinceEpoch(m.LockedUntil),
		}
		for name, value := range m.ApplicationProperties {
			if d.Properties == nil {
				d.Properties = map[string]string{}
			}
			d.Properties[name], _ = value.(string)
		}
		r.Deliveries = append(r.Deliveries, d)
	}
	return answer(r, err)
}

func fromDeliveries(deliveries []broker.Delivery, err error) model.Result {
	messages := make([]*broker.ReceivedMessage, len(deliveries))
	for i := 0; i < len(deliveries) && err == nil; i++ {
		messages[i], err = deliveries[i].Decode()
	}
	if err != nil {
		return fromError(err)
	}
	return fromMessages(messages, nil)
}

func fromSessionLock(l broker.SessionLock, err error) model.Result {
	return answer(model.Result{Session: fromToken(l.Token), SessionID: string(l.ID), Until: sinceEpoch(l.LockedUntil)}, err)
}

func fromSessionIDs(ids []broker.SessionID, err error) (r model.Result) {
	for _, id := range slices.Sorted(slices.Values(ids)) {
		r.SessionIDs = append(r.SessionIDs, string(id))
	}
	return answer(r, err)
}

func fromRenewal(until time.Time, err error) model.Result {
	return answer(model.Result{Until: sinceEpoch(until)}, err)
}

func fromState(state []byte, err error) model.Result {
	return answer(model.Result{State: fromBytes(state)}, err)
}

func fromStats(s broker.Stats, err error) model.Result {
	stats := model.Stats{
		Queue: model.Counts(s.Counts), DeadLetters: model.Counts(s.DeadLetters), Stranded: model.Counts(s.TransferDeadLetters),
		Transfers: s.Transfers, Size: int(s.SizeInBytes),
	}
	return answer(model.Result{Stats: stats}, err)
}

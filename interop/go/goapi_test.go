package interop

import (
	"testing"
	"time"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/broker"
)

// fullAPIMessage is fullMessage in the words of the Go API.
func fullAPIMessage() broker.Message {
	return broker.Message{
		Body:                  []byte("\x00\xffinvoice"),
		MessageID:             "id-é-世界",
		CorrelationID:         "correlation",
		ContentType:           "application/octet-stream",
		Subject:               "subject",
		To:                    "to",
		ReplyTo:               "reply-to",
		ReplyToSessionID:      "reply-session",
		SessionID:             "key",
		PartitionKey:          "key",
		TimeToLive:            time.Hour,
		ApplicationProperties: map[string]any{"region": "north"},
	}
}

func TestSentThroughTheGoAPIAndReceivedThroughTheSDK(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	sent := fullAPIMessage()
	receipt, err := f.api.Send(f.ctx, sent)
	check(t, err)
	got := f.next(f.receiver(), sent.MessageID, 1)
	equal(t, "message", got.Message(), fullMessage())
	equal(t, "sequence number", *got.SequenceNumber, int64(receipt.SequenceNumber))
}

func TestSentThroughTheSDKAndReceivedThroughTheGoAPI(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.sendMessage(fullMessage())
	got, err := f.api.Receive(f.ctx)
	check(t, err)
	equal(t, "message", got.Message, fullAPIMessage())

	// A lock token means the same at both doors.
	check(t, f.receiver().CompleteMessage(f.ctx, &sb.ReceivedMessage{LockToken: got.LockToken}, nil))
	f.wantCounts(broker.Counts{})
}

func TestBothDoorsShareOneDuplicateHistory(t *testing.T) {
	f := setUp(t, broker.QueueConfig{RequiresDuplicateDetection: true})
	f.send("a")
	receipt, err := f.api.Send(f.ctx, broker.Message{MessageID: "a"})
	check(t, err)
	equal(t, "receipt", receipt, broker.Receipt{SequenceNumber: 1, Duplicate: true})
}

// abandonForAnHour takes the first message through the Go API, since the SDK
// cannot ask for a delay.
func (f *fixture) abandonForAnHour() {
	f.t.Helper()
	m, err := f.api.Receive(f.ctx)
	check(f.t, err)
	check(f.t, f.api.Settle(f.ctx, broker.Settlement{Outcome: broker.Abandon, Delay: time.Hour}, m))
}

func TestDelayedAbandonKeepsItsSequenceNumber(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a", "b", "c")
	f.abandonForAnHour()
	r := f.receiver()
	check(t, r.CompleteMessage(f.ctx, f.next(r, "b", 1), nil))
	f.advance(time.Hour)
	equal(t, "sequence number", *f.next(r, "a", 2).SequenceNumber, 1)
}

func TestDelayedAbandonHoldsBackItsSession(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1", "a2")
	f.sendToSession("B", "b1")
	f.abandonForAnHour()
	s := f.acceptNext()
	check(t, s.CompleteMessage(f.ctx, f.next(s, "b1", 1), nil))
	f.advance(time.Hour)
	s = f.acceptNext()
	f.next(s, "a1", 2)
	f.next(s, "a2", 1)
}

package interop

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/broker"
)

func wantText(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("want %q in:\n%s", want, text)
	}
}

// withOversizedProperty passes the SDK's own size check, so it is the server that refuses it.
func withOversizedProperty(m *sb.Message) *sb.Message {
	m.ApplicationProperties = map[string]any{"large": strings.Repeat("x", 33<<10)}
	return m
}

func TestPlainReceiverOnASessionQueueIsRefused(t *testing.T) {
	f := setUp(t, withSessions)
	f.sendToSession("A", "a1")
	_, err := f.receiver().ReceiveMessages(f.ctx, 1, nil)
	wantCondition(t, err, amqp.ErrCondNotAllowed)
	wantText(t, err.Error(), "It is not possible for an entity that requires sessions to create a non-sessionful message receiver")
	f.next(f.accept("A"), "a1", 1)
}

func TestSessionReceiverOnAPlainQueueIsRefused(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.sendToSession("A", "a1")
	_, err := f.client.AcceptSessionForQueue(f.ctx, f.queue, "A", nil)
	wantCondition(t, err, amqp.ErrCondNotAllowed)
	_, err = f.client.AcceptNextSessionForQueue(f.ctx, f.queue, nil)
	wantCondition(t, err, amqp.ErrCondNotAllowed)
	f.next(f.receiver(), "a1", 1)
}

func TestMissingSessionIDIsRefused(t *testing.T) {
	f := setUp(t, withSessions)
	err := f.sender.SendMessage(f.ctx, message("alone"), nil)
	wantCondition(t, err, amqp.ErrCondNotAllowed)
	wantText(t, strings.ToLower(err.Error()), "sessionid")
	wantCondition(t, sendBatch(f.ctx, f.sender, sessionMessage("A", "good"), message("bad")), amqp.ErrCondNotAllowed)
	f.sendToSession("A", "a1")
	f.wantCounts(broker.Counts{Active: 1})
}

func TestOversizedMessageIsRefused(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	large := &sb.Message{Body: make([]byte, 257<<10)}
	equal(t, "large body", f.sender.SendMessage(f.ctx, large, nil), sb.ErrMessageTooLarge)
	equal(t, "large property", f.sender.SendMessage(f.ctx, withOversizedProperty(message("bad")), nil), sb.ErrMessageTooLarge)
	wantCondition(t, sendBatch(f.ctx, f.sender, message("good"), withOversizedProperty(message("bad"))), amqp.ErrCondMessageSizeExceeded)
	if _, err := f.sender.ScheduleMessages(f.ctx, []*sb.Message{large}, now().Add(day), nil); err == nil {
		t.Fatal("an oversized message was scheduled")
	}
	f.send("a")
	f.peek(f.receiver(), "a")
}

func TestQueueWithAHigherSizeLimitTakesLargeMessages(t *testing.T) {
	f := setUp(t, broker.QueueConfig{MaxMessageSizeInKilobytes: 2048})
	large := &sb.Message{MessageID: new("a"), Body: bodyOf("a", 2000<<10)}
	f.sendMessage(large)
	f.schedule(day, large)
	if got := f.next(f.receiver(), "a", 1); string(got.Body) != string(large.Body) {
		t.Fatal("the body changed on its way")
	}
}

// The SDK's own tests against Azure expect this code, which it gives only when
// the token request, and not the attach, is answered with 404.
func TestMissingQueueIsRefused(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	lost := connect(t, f.server.ConnectionString, "nowhere")
	_, receiveErr := lost.receiver().ReceiveMessages(f.ctx, 1, nil)
	_, acceptErr := lost.client.AcceptSessionForQueue(f.ctx, lost.queue, "A", nil)
	for _, err := range []error{lost.sender.SendMessage(f.ctx, message("a"), nil), receiveErr, acceptErr} {
		wantCode(t, err, sb.CodeNotFound)
		wantText(t, err.Error(), "could not be found")
	}
}

func TestDeletedQueueIsRefused(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	f.send("a")
	r := f.another().receiver()
	f.next(r, "a", 1)
	check(t, f.server.Namespace.DeleteQueue(f.ctx, f.queue))
	got, receiveErr := r.ReceiveMessages(f.ctx, 1, nil)
	if receiveErr == nil && len(got) == 0 { // how the SDK reports a detached link
		_, receiveErr = r.ReceiveMessages(f.ctx, 1, nil)
	}
	for _, err := range []error{receiveErr, f.sender.SendMessage(f.ctx, message("b"), nil)} {
		// The error's type depends on whether the SDK has seen its link end by now.
		wantText(t, fmt.Sprint(err), "could not be found")
	}
}

func TestWrongKeyIsRefused(t *testing.T) {
	for _, field := range []string{"SharedAccessKey", "SharedAccessKeyName"} {
		t.Run(field, func(t *testing.T) {
			f := setUp(t, broker.QueueConfig{})
			f.send("a")
			wrong := regexp.MustCompile(field+"=[^;]*").ReplaceAllString(f.server.ConnectionString, field+"=wrong")
			stranger := connect(t, wrong, f.queue)
			wantCode(t, stranger.sender.SendMessage(f.ctx, message("b"), nil), sb.CodeUnauthorizedAccess)
			_, err := stranger.receiver().ReceiveMessages(f.ctx, 1, nil)
			wantCode(t, err, sb.CodeUnauthorizedAccess)
			f.wantCounts(broker.Counts{Active: 1})
		})
	}
}

func TestFullQueueRefusesSendsAndStillDrains(t *testing.T) {
	f := setUp(t, broker.QueueConfig{MaxSizeInMegabytes: 1})
	fifth := &sb.Message{MessageID: new("fifth"), Body: make([]byte, 200<<10)}
	for range 5 {
		f.sendMessage(fifth)
	}
	wantCondition(t, f.sender.SendMessage(f.ctx, fifth, nil), amqp.ErrCondResourceLimitExceeded)
	f.wantCounts(broker.Counts{Active: 5})

	r := f.receiver()
	check(t, r.CompleteMessage(f.ctx, f.next(r, "fifth", 1), nil))
	f.sendMessage(fifth)
}

func TestDeadLetterQueueTakesNoSendsAndNoDeadLetters(t *testing.T) {
	f := setUp(t, broker.QueueConfig{})
	direct := connect(t, f.server.ConnectionString, f.queue+"/$DeadLetterQueue")
	wantCondition(t, direct.sender.SendMessage(f.ctx, message("direct"), nil), amqp.ErrCondNotAllowed)

	f.send("a")
	r, dead := f.receiver(), f.deadLetterReceiver()
	check(t, r.DeadLetterMessage(f.ctx, f.next(r, "a", 1), nil))
	wantCondition(t, dead.DeadLetterMessage(f.ctx, f.next(dead, "a", 1), nil), amqp.ErrCondNotAllowed)
	f.peek(dead, "a")
}

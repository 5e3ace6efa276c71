package servertest_test

import (
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server/servertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAConnectedClientGetsAMessageScheduledForThreeDaysOn(t *testing.T) {
	ctx := t.Context()
	srv := servertest.Start(t, "orders")
	conn := must(amqp.Dial(ctx, "amqp://"+srv.Addr, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("RootManageSharedAccessKey", "SAS_KEY_VALUE")}))
	defer conn.Close()
	receiver := must(must(conn.NewSession(ctx, nil)).NewReceiver(ctx, "orders", nil))

	must(must(srv.Namespace.Queue("orders")).Schedule(ctx, broker.Message{Body: []byte("reminder")}, srv.Clock.Now().Add(72*time.Hour)))
	srv.Clock.Advance(72 * time.Hour)
	if got := must(receiver.Receive(ctx, nil)).GetData(); string(got) != "reminder" {
		t.Fatalf("got %q", got)
	}
}

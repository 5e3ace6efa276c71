//go:build unix

package sql_test

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/consumers"
)

// The broker runs in the test, and the consumer that crashes is a child
// process: this binary again, given one locked message. It says when it has
// reached the point of the crash, and gets SIGKILL there.

const jobVariable = "PEEKLOCK_TEST_CONSUMER"

type job struct {
	Database      database
	MessageID     string
	InTransaction bool
}

func TestMain(m *testing.M) {
	if encoded := os.Getenv(jobVariable); encoded != "" {
		var j job
		check(json.Unmarshal([]byte(encoded), &j))
		j.consume()
	}
	os.Exit(m.Run())
}

func (j job) consume() {
	store := newStore(must(sql.Open(j.Database.Driver, j.Database.Source)))
	handler := consumers.Idempotent(store, consumers.ByMessageID, func(ctx context.Context, tx *sql.Tx, _ *broker.ReceivedMessage) error {
		check(pay(ctx, tx))
		if j.InTransaction {
			awaitKill()
		}
		return nil
	})
	check(handler(ctx, &broker.ReceivedMessage{Message: broker.Message{MessageID: j.MessageID}}))
	awaitKill()
}

func awaitKill() {
	fmt.Println("ready")
	must(io.Copy(io.Discard, os.Stdin)) // ends only if the test has died
	os.Exit(1)
}

func (j job) runAndKill(t *testing.T) {
	child := exec.Command(must(os.Executable()))
	child.Env, child.Stderr = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(j)))), os.Stderr
	must(child.StdinPipe())
	said := bufio.NewReader(must(child.StdoutPipe()))
	check(child.Start())
	line, err := said.ReadString('\n')
	check(child.Process.Kill())
	if end := child.Wait(); line != "ready\n" || fmt.Sprint(end) != "signal: killed" {
		t.Fatalf("the consumer said %q (%v) and ended with %v", line, err, end)
	}
}

func crashAfterCommit(t *testing.T, d database) { crashAndRedeliver(t, job{Database: d}, 1) }

func crashInTransaction(t *testing.T, d database) {
	crashAndRedeliver(t, job{Database: d, InTransaction: true}, 0)
}

func crashAndRedeliver(t *testing.T, j job, paidByTheCrash int) {
	clock := clockx.NewMock()
	ns := must(actors.Open(ctx, actors.Options{Clock: clock}))
	defer ns.Close(ctx)
	q := must(ns.CreateQueue(ctx, "payments", broker.QueueConfig{LockDuration: time.Minute}))
	must(q.Send(ctx, broker.Message{Body: []byte("pay")}))

	j.MessageID = must(q.Receive(ctx)).MessageID
	j.runAndKill(t)
	j.Database.wantPaidAndMarked(t, paidByTheCrash)
	clock.Advance(time.Minute)

	effects := 0
	handler := consumers.Idempotent(newStore(j.Database.open(t)), consumers.ByMessageID, func(ctx context.Context, tx *sql.Tx, _ *broker.ReceivedMessage) error {
		effects++
		return pay(ctx, tx)
	})
	running, stop := context.WithCancel(ctx)
	defer stop()
	check(must(consumers.NewPool(q, func(ctx context.Context, m *broker.ReceivedMessage) error {
		stop()
		if m.DeliveryCount != 2 {
			t.Errorf("delivery %d, want 2", m.DeliveryCount)
		}
		return handler(ctx, m)
	}, consumers.Config{OnError: func(err error) { t.Error(err) }})).Run(running))

	j.Database.wantPaidAndMarked(t, 1)
	if left := must(q.Stats(ctx)).Total(); left != 0 || paidByTheCrash+effects != 1 {
		t.Errorf("the redelivery ran the effect %d times, and %d messages are left", effects, left)
	}
}

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"golang.org/x/sync/errgroup"
)

const competitors = 8

// errFinished is how the worker that completes the last message stops the others.
var errFinished = errors.New("all messages are completed")

func (a *app) sendAll(messages []*sb.Message) {
	a.t.Helper()
	for batch := range slices.Chunk(messages, 500) {
		check(a.t, sendBatch(a.ctx, a.sender, batch...))
	}
}

func TestCompetingReceiversCompleteEachMessageOnce(t *testing.T) {
	t.Parallel()
	const total = 5000
	p := serve(t, t.TempDir())
	producer := p.connect(orders)
	var messages []*sb.Message
	for i := range total {
		messages = append(messages, message(strconv.Itoa(i)))
	}
	producer.sendAll(messages)

	var mu sync.Mutex
	completed := map[string]int{}
	complete := func(ctx context.Context, r receiver, m *sb.ReceivedMessage) error {
		if m.DeliveryCount != 1 || string(m.Body) != string(message(m.MessageID).Body) {
			return fmt.Errorf("message %s came with delivery count %d and body %q", m.MessageID, m.DeliveryCount, m.Body)
		}
		if err := r.CompleteMessage(ctx, m, nil); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if completed[m.MessageID]++; len(completed) == total {
			return errFinished
		}
		return nil
	}

	// Each holds a message before any starts, so all take part on any machine.
	first := map[receiver][]*sb.ReceivedMessage{}
	for i := range competitors {
		a := p.connect(orders)
		r := a.receiver()
		first[r] = a.receive(r, strconv.Itoa(i))
	}
	workers, ctx := errgroup.WithContext(patient(t))
	for r, got := range first {
		workers.Go(func() (err error) {
			for ; err == nil; got, err = r.ReceiveMessages(ctx, 20, nil) {
				for _, m := range got {
					if err := complete(ctx, r, m); err != nil {
						return err
					}
				}
			}
			return err
		})
	}
	if err := workers.Wait(); !errors.Is(err, errFinished) {
		t.Fatalf("after %d messages: %v", len(completed), err)
	}
	for _, m := range messages {
		equal(t, "completions of "+*m.MessageID, completed[*m.MessageID], 1)
	}
	producer.peek(producer.receiver())
	p.stop(os.Interrupt)
}

const (
	relaySessions = 40
	relayMessages = 20 // in each session
	relayTurn     = 5  // what a holder completes before it lets go
)

// relay records workers who pass sessions between them.
type relay struct {
	mu        sync.Mutex
	held      map[string]bool
	holders   map[string][]int // the worker of each turn
	handled   map[string][]string
	completed int
}

// begin returns how many messages of the session are done, and false if the
// worker must let it go because it had the last turn too.
func (r *relay) begin(session string, worker int) (done int, mine bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[session] {
		return 0, false, fmt.Errorf("session %s has two holders", session)
	}
	if turns := r.holders[session]; len(turns) > 0 && turns[len(turns)-1] == worker {
		return 0, false, nil
	}
	r.held[session] = true
	r.holders[session] = append(r.holders[session], worker)
	return len(r.handled[session]), true, nil
}

func (r *relay) end(session string, completed []*sb.ReceivedMessage) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held[session] = false
	r.handled[session] = append(r.handled[session], idsOf(completed)...)
	if r.completed += len(completed); r.completed == relaySessions*relayMessages {
		return errFinished
	}
	return nil
}

// turn receives one message more than it completes, so that the next holder must
// start with one that was left unsettled.
func (r *relay) turn(ctx context.Context, s *sb.SessionReceiver, worker int) error {
	done, mine, err := r.begin(s.SessionID(), worker)
	if !mine {
		return err
	}
	got, err := receiveExactly(ctx, s, min(relayTurn+1, relayMessages-done))
	if err != nil {
		return err
	}
	for _, m := range got[:relayTurn] {
		if m.DeliveryCount != 1 {
			return fmt.Errorf("message %s has delivery count %d", m.MessageID, m.DeliveryCount)
		}
		if err := s.CompleteMessage(ctx, m, nil); err != nil {
			return err
		}
	}
	return r.end(s.SessionID(), got[:relayTurn])
}

func TestSessionsStayInOrderWhileChangingHands(t *testing.T) {
	t.Parallel()
	p := serve(t, t.TempDir())
	sent := map[string][]string{}
	var messages []*sb.Message
	for i := range relaySessions * relayMessages {
		session := fmt.Sprint("cart-", i%relaySessions)
		id := fmt.Sprint(session, "/", i/relaySessions)
		sent[session] = append(sent[session], id)
		messages = append(messages, sessionMessage(session, id))
	}
	p.connect(carts).sendAll(messages)

	r := &relay{held: map[string]bool{}, holders: map[string][]int{}, handled: map[string][]string{}}
	workers, ctx := errgroup.WithContext(patient(t))
	for worker := range competitors {
		client := p.connect(carts).client
		workers.Go(func() error {
			for {
				s, err := client.AcceptNextSessionForQueue(ctx, carts, nil)
				if err != nil {
					return err
				}
				if err := errors.Join(r.turn(ctx, s, worker), s.Close(ctx)); err != nil {
					return err
				}
			}
		})
	}
	if err := workers.Wait(); !errors.Is(err, errFinished) {
		t.Fatalf("after %d messages: %v", r.completed, err)
	}
	for session, want := range sent {
		equal(t, "order of "+session, r.handled[session], want)
		equal(t, "successive holders of "+session, len(slices.Compact(r.holders[session])), relayMessages/relayTurn)
	}
	p.stop(os.Interrupt)
}

package eventgrid

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/eventgrid/sink"
	"github.com/peeklock/peeklock/internal/wire"
)

// A dead letter stays in its lane's dead-letter queue until it is replayed or
// discarded. Once it is written to a destination it is deferred there, which keeps
// it in sight and away from the writer.

const (
	maxChosen = 1000
	writeGap  = time.Minute
)

// The queue itself ends a pulled event.
var queueReasons = map[string]string{broker.ReasonMaxDeliveryCount: reasonAttempts, broker.ReasonExpired: reasonTimeToLive}

func azureReason(reason string) string { return cmp.Or(queueReasons[reason], reason) }

// deadLetter returns the event with the fields that Azure adds.
func (s *Subscription) deadLetter(m *broker.ReceivedMessage, e event.Event) ([]byte, error) {
	reason, t := azureReason(m.DeadLetterReason), trailOf(m)
	if s.Pull != nil {
		return json.Marshal(map[string]any{
			"event":                json.RawMessage(m.Body),
			"deadletterProperties": map[string]any{"deadletterreason": reason, "deliveryattempts": m.DeliveryCount, "publishutc": t.Published},
		})
	}
	last := wire.GridAttempt{Outcome: "Probation"} // Azure's word for one that was never tried
	if t.count() > 0 {
		last = t.Attempts[len(t.Attempts)-1]
	}
	if e = e.As(s.Schema); e.Schema == event.CloudEvents {
		return e.Extended(map[string]any{"deadletterreason": reason, "deliveryattempts": t.count(), "lastdeliveryoutcome": last.Outcome, "publishtime": t.Published})
	}
	return e.Extended(struct {
		Reason    string    `json:"deadLetterReason"`
		Attempts  int       `json:"deliveryAttempts"`
		Outcome   string    `json:"lastDeliveryOutcome"`
		Status    int       `json:"lastHttpStatusCode,omitempty"`
		Published time.Time `json:"publishTime"`
		Last      time.Time `json:"lastDeliveryAttemptTime,omitzero"`
	}{reason, t.count(), last.Outcome, last.Status, t.Published, last.At})
}

// pause is a request that the writer hold no dead letter for a while. One whose
// destination does not answer would otherwise always have one locked.
type pause struct{ begun, over chan struct{} }

func (s *Subscription) writeDeadLetters() {
	for stopped := s.crew.ctx.Done(); s.crew.ctx.Err() == nil; {
		shift := newCrew(s.crew.log)
		shift.running.Go(func() { shift.consume(s.lane.DeadLetters(), consumers.Config{}, s.writeDeadLetter) })
		select {
		case <-stopped:
			shift.stop()
		case p := <-s.pauses:
			shift.stop()
			close(p.begun)
			select {
			case <-p.over:
			case <-stopped:
			}
		}
	}
}

func (s *Subscription) pauseWriter(ctx context.Context) (resume func()) {
	p := pause{make(chan struct{}), make(chan struct{})}
	if s.sink != nil {
		select {
		case s.pauses <- p:
			<-p.begun
		case <-s.crew.ctx.Done():
		case <-ctx.Done():
		}
	}
	return func() { close(p.over) }
}

// writeDeadLetter is the handler of the dead-letter queue's pool.
func (s *Subscription) writeDeadLetter(ctx context.Context, m *broker.ReceivedMessage) error {
	e, err := event.Read(m.Body)
	var text []byte
	if err == nil {
		text, err = s.deadLetter(m, e)
	}
	if err == nil {
		err = s.sink.Write(ctx, s.blobName(m), slices.Concat([]byte("["), text, []byte("]")))
	}
	settlement := broker.Settlement{Outcome: broker.Defer}
	if err != nil {
		settlement = broker.Settlement{Outcome: broker.Abandon, Delay: writeGap}
	}
	if ctx.Err() == nil {
		s.complain(&s.unwritten, "its dead letters are not written, and are tried each minute", err)
	}
	return s.lane.DeadLetters().Settle(context.WithoutCancel(ctx), settlement, m)
}

// blobName is the same for a write that a crash has repeated, and another after a replay.
func (s *Subscription) blobName(m *broker.ReceivedMessage) string {
	t := trailOf(m)
	id := uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %d", m.MessageID, m.SequenceNumber)).String()
	if s.Pull != nil {
		return sink.NamespaceName(s.topic.service.options.NamespaceName, s.topic.name, s.Name(), t.Published, id)
	}
	at := t.Published
	if t.count() > 0 {
		at = t.Attempts[len(t.Attempts)-1].At
	}
	return sink.Name(s.topic.name, s.Name(), at, id)
}

// Replay gives dead letters back to this subscription alone, each with all its
// attempts and its time to live again, and returns how many.
func (s *Subscription) Replay(ctx context.Context, choice wire.GridChoice, who string) (int, error) {
	return s.triage(ctx, choice, "replay", func(dead []*broker.ReceivedMessage) (command.Command, error) {
		messages := make([]broker.Message, len(dead))
		for i, m := range dead {
			messages[i] = broker.Message{MessageID: m.MessageID, Body: m.Body, ApplicationProperties: trailOf(m).afresh().properties()}
		}
		envelopes, err := broker.Envelopes(messages)
		return &command.Replay{Who: who, Numbers: numbersOf(dead), Envelopes: envelopes}, err
	})
}

// Discard deletes dead letters, and returns how many.
func (s *Subscription) Discard(ctx context.Context, choice wire.GridChoice) (int, error) {
	return s.triage(ctx, choice, "discard", func(dead []*broker.ReceivedMessage) (command.Command, error) {
		return &command.Discard{Numbers: numbersOf(dead)}, nil
	})
}

func numbersOf(messages []*broker.ReceivedMessage) (numbers []broker.SequenceNumber) {
	for _, m := range messages {
		numbers = append(numbers, m.SequenceNumber)
	}
	return numbers
}

func (s *Subscription) triage(ctx context.Context, choice wire.GridChoice, op string, plan func([]*broker.ReceivedMessage) (command.Command, error)) (done int, err error) {
	if named := len(choice.SequenceNumbers); choice.All == (named > 0) || named > maxChosen {
		return 0, invalid("sequenceNumbers", "say which dead letters: give either all, or 1 to %d sequence numbers", maxChosen)
	}
	defer s.pauseWriter(ctx)()
	queue := s.lane.DeadLetters()
	act := func(dead []*broker.ReceivedMessage) error {
		cmd, err := plan(dead)
		if err == nil {
			_, err = actors.Plumbing{}.Change(ctx, queue, op, cmd)
		}
		if errors.Is(err, broker.ErrMessageNotFound) {
			return fmt.Errorf("%w: another caller has just taken a dead letter, or changed the subscription: try again", broker.ErrServerBusy)
		} else if err == nil {
			done += len(dead)
		}
		return err
	}
	if choice.All {
		err = eachPage(ctx, queue, act)
		return done, err
	}
	var dead []*broker.ReceivedMessage
	for _, number := range slices.Compact(slices.Sorted(slices.Values(choice.SequenceNumbers))) {
		found, err := queue.Peek(ctx, broker.SequenceNumber(max(number, 0)), 1)
		if err != nil {
			return 0, err
		} else if len(found) == 0 || int64(found[0].SequenceNumber) != number {
			return 0, fmt.Errorf("%w: %q has no dead letter %d, and nothing was changed", broker.ErrMessageNotFound, s.Name(), number)
		}
		dead = append(dead, found[0])
	}
	err = act(dead)
	return done, err
}

// eachPage goes through no more dead letters than there are now, since a replayed one may die again at once.
func eachPage(ctx context.Context, queue *actors.Queue, act func([]*broker.ReceivedMessage) error) error {
	stats, err := queue.Stats(ctx)
	for left, from := stats.DeadLetters.Total(), broker.SequenceNumber(0); left > 0 && err == nil; {
		var page []*broker.ReceivedMessage
		if page, err = queue.Peek(ctx, from, min(left, maxPage)); len(page) == 0 {
			break
		}
		left, from, err = left-len(page), page[len(page)-1].SequenceNumber+1, act(page)
	}
	return err
}

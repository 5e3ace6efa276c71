package eventgrid

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// Pull delivery is peek-lock by other names.

// MaxPull is how many events one call may take or settle.
const MaxPull = 100

// ErrBadToken is the failure of a lock token that could never have been one. That
// of a lock which has ended is [broker.ErrMessageLockLost].
var ErrBadToken = errors.New("this is no lock token")

const (
	reasonRejected = "Rejected"
	released       = "Released"
)

// Pulled is a locked event.
type Pulled struct {
	LockToken     string
	DeliveryCount int
	Event         json.RawMessage
}

// Receive waits for events and locks up to most of them. If ctx ends first it
// returns that error, and has taken nothing.
func (s *Subscription) Receive(ctx context.Context, most int) ([]Pulled, error) {
	if err := s.checkPull("maxEvents", most); err != nil {
		return nil, err
	}
	messages, err := s.lane.ReceiveBatch(ctx, actors.ReceiveOptions{Max: most})
	pulled := make([]Pulled, len(messages))
	for i, m := range messages {
		pulled[i] = Pulled{m.LockToken.String(), m.DeliveryCount, m.Body}
	}
	return pulled, err
}

// Acknowledge removes events. Like the three below, it returns an error or nil for
// each token, or else an error for the whole call.
func (s *Subscription) Acknowledge(ctx context.Context, tokens []string) ([]error, error) {
	return s.settleTokens(ctx, tokens, delivered, broker.Settlement{Outcome: broker.Complete})
}

// Reject dead-letters events.
func (s *Subscription) Reject(ctx context.Context, tokens []string) ([]error, error) {
	return s.settleTokens(ctx, tokens, reasonRejected, broker.Settlement{Outcome: broker.DeadLetter, Reason: reasonRejected})
}

// Release gives events back with a delivery counted, to be received after some seconds.
func (s *Subscription) Release(ctx context.Context, tokens []string, seconds int) ([]error, error) {
	if !slices.Contains([]int{0, 10, 60, 600, 3600}, seconds) {
		return nil, invalid("releaseDelayInSeconds", "%d is not offered: use 0, 10, 60, 600 or 3600", seconds)
	}
	return s.settleTokens(ctx, tokens, released, broker.Settlement{Outcome: broker.Abandon, Delay: time.Duration(seconds) * time.Second})
}

// Renew starts the locks' time again.
func (s *Subscription) Renew(ctx context.Context, tokens []string) ([]error, error) {
	return s.withTokens(tokens, func(messages []*broker.ReceivedMessage) []error {
		errs := make([]error, len(messages))
		for i, m := range messages {
			_, errs[i] = s.lane.RenewLock(ctx, m, 0)
		}
		return errs
	})
}

func (s *Subscription) settleTokens(ctx context.Context, tokens []string, outcome string, settlement broker.Settlement) ([]error, error) {
	return s.withTokens(tokens, func(messages []*broker.ReceivedMessage) []error {
		err := s.lane.Settle(ctx, settlement, messages...)
		errs := slices.Repeat([]error{err}, len(messages))
		if each, ok := errors.AsType[*actors.SettleError](err); ok {
			errs = each.Errs
		}
		for _, err := range errs {
			if err == nil {
				s.tally.add(outcome, 1)
			}
		}
		return errs
	})
}

func (s *Subscription) withTokens(tokens []string, act func([]*broker.ReceivedMessage) []error) ([]error, error) {
	if err := s.checkPull("lockTokens", len(tokens)); err != nil {
		return nil, err
	}
	errs := slices.Repeat([]error{ErrBadToken}, len(tokens))
	var messages []*broker.ReceivedMessage
	var places []int
	for i, text := range tokens {
		if raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", "")); err == nil && len(raw) == len(broker.LockToken{}) && [16]byte(raw) != [16]byte{} {
			messages, places = append(messages, &broker.ReceivedMessage{DeliveryInfo: broker.DeliveryInfo{LockToken: broker.LockToken(raw)}}), append(places, i)
		}
	}
	if len(messages) == 0 {
		return errs, nil
	}
	for i, err := range act(messages) {
		if err != nil && !errors.Is(err, broker.ErrMessageLockLost) {
			return nil, err
		}
		errs[places[i]] = err
	}
	return errs, nil
}

func (s *Subscription) checkPull(field string, count int) error {
	if s.Pull == nil {
		return fmt.Errorf("%w: %q pushes its events: pull from a namespace topic", broker.ErrNotAllowed, s.Name())
	}
	return within(field, &count, 1, MaxPull)
}

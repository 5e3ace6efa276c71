package eventgrid

import (
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/eventgrid/signer"
)

// A webhook gets no event until it has consented: in its answer to a handshake, or
// by a visit to the URL that the handshake gave it.

// ValidationPath is where it may visit. Its query is for [Service.Confirm].
const ValidationPath = signer.IssuerPath + "/validate"

const (
	origin       = "eventgrid.azure.net"
	manualWindow = 10 * time.Minute
	maxAskingGap = 5 * time.Second
)

// The states of a subscription. All but the last are Azure's.
const (
	succeeded      = "Succeeded"
	creating       = "Creating"
	awaitingManual = "AwaitingManualAction"
	failed         = "Failed"
	expired        = "Expired"
)

// awaited is a consent that has not come. It is stored.
type awaited struct {
	Code  string    `json:"code"`
	Until time.Time `json:"until,omitzero"` // zero until the webhook has answered, and so has the URL
}

func newAwaited() *awaited { return &awaited{Code: uuid.NewString()} }

type consent struct {
	given chan struct{}

	mu      sync.Mutex
	awaited *awaited // nil once given is closed; replaced, never changed
}

func newConsent(a *awaited) *consent {
	c := &consent{given: make(chan struct{}), awaited: a}
	if a == nil {
		close(c.given)
	}
	return c
}

func (c *consent) missing() *awaited {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.awaited
}

func (c *consent) state(now time.Time) string {
	switch a := c.missing(); {
	case a == nil:
		return succeeded
	case a.Until.IsZero():
		return creating
	case now.Before(a.Until):
		return awaitingManual
	}
	return failed
}

func (t terms) needsConsent() bool { return t.Destination != nil && t.Destination.Type == toWebhook }

// covers reports whether the consent that s has is good for other terms too.
func (s *Subscription) covers(t terms) bool {
	return s.needsConsent() && s.consent.missing() == nil && s.Destination.URL == t.Destination.URL && s.Schema == t.Schema
}

// subscribeWebhook leaves the code where [Service.Confirm] finds it, since a
// webhook may visit its URL before it answers.
func (t *Topic) subscribeWebhook(ctx context.Context, name string, terms terms) (*Subscription, error) {
	s, w, wait := t.service, t.webhook(name, terms), newAwaited()
	if _, err := w.token(); err != nil { // which is no fault of the webhook's
		return nil, err
	}
	if err := s.lock(); err != nil {
		return nil, err
	}
	s.shaking[wait.Code] = false
	s.admin.Unlock()

	given, err := w.shakeHands(ctx, wait.Code)

	if err := s.lock(); err != nil {
		return nil, err
	}
	defer s.admin.Unlock()
	visited := s.shaking[wait.Code]
	delete(s.shaking, wait.Code)
	switch {
	case given || visited:
		wait = nil
	case err != nil:
		return nil, invalid("destination", "the webhook failed the validation handshake, and nothing was changed: %v", err)
	default:
		wait.Until = s.now().Add(manualWindow)
	}
	return t.store(ctx, name, terms, wait)
}

// awaitConsent reports whether it came before the subscription stopped. It asks a
// webhook that has never answered until it does. The pauses are real time, since
// what it waits for is a process that is starting.
func (s *Subscription) awaitConsent() bool {
	ctx := s.crew.ctx
	for pause := 250 * time.Millisecond; ; pause = min(2*pause, maxAskingGap) {
		wait := s.consent.missing()
		if wait == nil || !wait.Until.IsZero() {
			break
		}
		given, err := s.topic.webhook(s.Name(), s.terms).shakeHands(ctx, wait.Code)
		if err == nil && !given {
			err = errNoConsent[s.Schema]
		} else if err == nil {
			err = s.consented(ctx)
		}
		if ctx.Err() != nil {
			return false
		}
		if s.complain(&s.unvalidated, "its webhook is not validated, so its events wait", err); err != nil {
			nap, wake := context.WithCancel(ctx)
			timer := clockx.Real().At(clockx.Real().Now().Add(pause), wake)
			select {
			case <-nap.Done():
			case <-s.consent.given:
			}
			timer.Stop()
			wake()
		}
	}
	select {
	case <-s.consent.given:
		s.unvalidated.Store(nil)
		return true
	case <-ctx.Done():
		return false
	}
}

var errNoConsent = map[event.Schema]error{
	event.EventGrid:   errors.New(`it answered 200 without the code: answer {"validationResponse": CODE}, or GET the event's validationUrl`),
	event.CloudEvents: errors.New("it answered OPTIONS without consent: set WebHook-Allowed-Origin to * or " + origin + ", or GET the URL in WebHook-Request-Callback"),
}

// consented stores the consent, and lets the events go.
func (s *Subscription) consented(ctx context.Context) error {
	c := s.consent
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.awaited == nil {
		return nil
	}
	if err := s.topic.depot.UpdateLane(context.WithoutCancel(ctx), s.lane, s.laneConfig(nil)); err != nil {
		return err
	}
	c.awaited = nil
	close(c.given)
	s.crew.log.Info("a webhook was validated")
	return nil
}

// Confirm takes a visit to [ValidationPath]. The code in it is the credential.
func (s *Service) Confirm(ctx context.Context, query url.Values) error {
	code := query.Get("code")
	if err := s.lock(); err != nil {
		return err
	}
	defer s.admin.Unlock()
	if _, ok := s.shaking[code]; ok {
		s.shaking[code] = true
		return nil
	}
	if t, err := s.Topic(query.Get("topic")); err == nil {
		if sub, err := t.Subscription(query.Get("subscription")); err == nil {
			if wait := sub.consent.missing(); wait != nil && sub.consent.state(s.now()) != failed && subtle.ConstantTimeCompare([]byte(wait.Code), []byte(code)) == 1 {
				return sub.consented(ctx)
			}
		}
	}
	return fmt.Errorf("%w: this validation URL is unknown, used already or over 10 minutes old: look at the subscription's state, and update it for a new handshake", broker.ErrEntityNotFound)
}

// shakeHands reports whether the answer held consent. With neither that nor an
// error, the webhook is there and may visit its URL later.
func (w webhook) shakeHands(ctx context.Context, code string) (bool, error) {
	query := url.Values{"topic": {w.topic.name}, "subscription": {w.name}, "code": {code}}
	callback := w.topic.service.options.BaseURL + ValidationPath + "?" + query.Encode()
	data, _ := json.Marshal(map[string]string{"validationCode": code, "validationUrl": callback})
	e := event.New(event.Fields{
		ID: uuid.NewString(), Topic: w.topic.ID(), Type: "Microsoft.EventGrid.SubscriptionValidationEvent", DataVersion: "1",
		Time: w.topic.service.now().Format(time.RFC3339Nano), Data: data,
	})
	header := w.header("SubscriptionValidation", e, 0)

	if w.Schema == event.CloudEvents {
		header.Set("WebHook-Request-Origin", origin)
		header.Set("WebHook-Request-Callback", callback)
		reply, err := w.call(ctx, http.MethodOptions, header, nil)
		if err != nil {
			return false, err
		}
		if allowed := reply.Header.Get("WebHook-Allowed-Origin"); allowed == "*" || strings.EqualFold(allowed, origin) {
			return true, nil
		} else if allowed != "" || reply.Status >= http.StatusMultipleChoices {
			return false, fmt.Errorf("it answered OPTIONS with %d and no consent: set WebHook-Allowed-Origin to * or %s", reply.Status, origin)
		}
		return false, nil
	}

	contentType, body := event.Webhook(event.EventGrid, []event.Event{e}, false)
	header.Set("Content-Type", contentType)
	reply, err := w.call(ctx, http.MethodPost, header, body)
	if err != nil {
		return false, err
	}
	var answer struct{ ValidationResponse string }
	_ = json.Unmarshal(bytes.TrimPrefix(reply.Body, []byte("\uFEFF")), &answer) // any other body leaves the way by URL
	if reply.Status != http.StatusOK || cmp.Or(answer.ValidationResponse, code) != code {
		return false, fmt.Errorf(`it answered %d without the right code: answer 200 with {"validationResponse": the event's data.validationCode}`, reply.Status)
	}
	return answer.ValidationResponse == code, nil
}

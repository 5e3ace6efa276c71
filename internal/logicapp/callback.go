package logicapp

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/logicapp/plug"
	"github.com/peeklock/peeklock/internal/logicapp/schema"
	"github.com/peeklock/peeklock/internal/logicapp/turn"
)

// The signed URLs of Request triggers and of HttpWebhook actions, and what a call to them does.

func (s *Service) sign(parts ...string) string {
	mac := hmac.New(sha256.New, s.key)
	fmt.Fprintf(mac, "%q", parts)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (s *Service) signTrigger(workflow, trigger string) string {
	return s.sign("trigger", strings.ToLower(workflow), strings.ToLower(trigger))
}

func (s *Service) signAction(workflow, run string, p turn.Place) string {
	return s.sign("action", strings.ToLower(workflow), run, p.String())
}

func (f *flow) callbackURL(run string, p turn.Place) string {
	s := f.service
	base := s.options.BaseURL + "/api/" + url.PathEscape(f.name)
	if p.Action != "" {
		query := url.Values{"action": {p.Action}, "sig": {s.signAction(f.name, run, p)}}
		if len(p.Path) > 0 {
			query.Set("rounds", strings.Trim(strings.ReplaceAll(fmt.Sprint(p.Path), " ", ","), "[]"))
		}
		return base + "/runs/" + run + "/callback?" + query.Encode()
	}
	if f.current == nil {
		return ""
	}
	t := f.current.Trigger
	path := strings.TrimSuffix("/triggers/"+url.PathEscape(t.Name)+"/invoke/"+t.RelativePath, "/")
	return base + path + "?api-version=2022-05-01&sp=" + url.QueryEscape("/triggers/"+t.Name+"/run") + "&sv=1.0&sig=" + s.signTrigger(f.name, t.Name)
}

// ParseRounds reads the rounds of nested loops, such as "3,0".
func ParseRounds(text string) (rounds []int, err error) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		round, err := strconv.Atoi(part)
		if err != nil || round < 0 {
			return nil, refusal(http.StatusBadRequest, "rounds: %.40q cannot be read: write numbers from 0 with commas between, such as 3,0", text)
		}
		rounds = append(rounds, round)
	}
	return rounds, nil
}

var errSignature = refusal(http.StatusUnauthorized, "sig is missing or wrong: call the whole callback URL, which GET /-/api/workflows gives for a trigger")

// Endpoint is a Request trigger whose caller has its signature.
type Endpoint struct {
	*definition.Trigger
	flow *flow
}

// Endpoint checks a signature, and tells a caller without it nothing.
func (s *Service) Endpoint(workflow, trigger, signature string) (*Endpoint, error) {
	if !hmac.Equal([]byte(signature), []byte(s.signTrigger(workflow, trigger))) {
		return nil, errSignature
	}
	f, err := s.startable(workflow)
	if err != nil {
		return nil, err
	}
	if t := f.current.Trigger; t.Type == definition.Request && strings.EqualFold(t.Name, trigger) {
		return &Endpoint{t, f}, nil
	}
	return nil, refusal(http.StatusNotFound, "the workflow has no Request trigger %.100q: get its callback URL again", trigger)
}

func (s *Service) startable(workflow string) (*flow, error) {
	f, err := s.flow(workflow)
	if err == nil && !f.enabled() {
		return nil, refusal(http.StatusConflict, "the workflow %q is %s, and starts no runs: restore or enable it, and restart the server", f.name, f.state())
	}
	return f, err
}

// Invoke starts the runs of a request. It returns the headers that name the first
// of them, and what its Response action says, or 202 if there is none to wait for.
func (e *Endpoint) Invoke(ctx context.Context, outputs *expr.Object, trackingID string) (http.Header, *turn.Reply, error) {
	f, header := e.flow, http.Header{}
	if e.Options.EnableSchemaValidation {
		if err := schema.Validate(e.Schema, expr.Field(outputs, "body")); err != nil {
			return header, nil, refusal(http.StatusBadRequest, "%v", err)
		}
	}
	starts, err := f.splitByHand(outputs, expr.Field(outputs, "headers", "Authorization") != nil)
	if err != nil || len(starts) == 0 {
		return header, &turn.Reply{Status: http.StatusAccepted}, err
	}
	for i := range starts {
		if starts[i].TrackingID == "" {
			starts[i].TrackingID = trackingID
		}
	}
	first := &starts[0]
	first.Awaited = e.SplitOn == nil && slices.ContainsFunc(f.current.All, func(a *definition.Action) bool { return a.Type == definition.Response })
	if err := f.open(ctx, starts, true); err != nil {
		return header, nil, err
	}
	if !e.isAnonymous() {
		stamp(header, f.name, first.ID, cmp.Or(first.TrackingID, first.ID))
	}
	if !first.Awaited {
		return header, &turn.Reply{Status: http.StatusAccepted}, nil
	}
	reply, err := f.awaitReply(ctx, first.ID)
	return header, reply, err
}

// isAnonymous reports whether the trigger or any Response asks that no header name the run.
func (e *Endpoint) isAnonymous() bool {
	return e.Options.SuppressWorkflowHeaders || slices.ContainsFunc(e.flow.current.All, func(a *definition.Action) bool {
		return a.Type == definition.Response && a.Options.SuppressWorkflowHeaders
	})
}

func (f *flow) splitByHand(outputs expr.Value, secret bool) ([]turn.Start, error) {
	starts, err := f.split(plug.Firing{Outputs: outputs}, secret)
	if failure, ok := errors.AsType[*plug.Failure](err); ok {
		return nil, refusal(failure.Status, "%s", failure.Message)
	}
	return starts, err
}

func (f *flow) awaitReply(ctx context.Context, run string) (*turn.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTime)
	defer cancel()
	reply, key := new(turn.Reply), turn.ReplyKey(run)
	err := f.await(ctx, key, func(r *depot.Records) bool { return r.Load(key, reply) })
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, refusal(http.StatusGatewayTimeout, "the run %s has not responded within %v, and goes on: put its Response action earlier", run, RequestTime)
	} else if err != nil {
		return nil, err
	}
	_ = f.depot.Update(ctx, func(tx *depot.Tx) error { // if this fails, it goes with the history
		tx.Delete(key)
		return nil
	})
	return reply, nil
}

// await is depot.Await across a reload of the depot.
func (f *flow) await(ctx context.Context, key string, done func(*depot.Records) bool) error {
	for {
		err := f.depot.Await(ctx, key, done)
		if !errors.Is(err, broker.ErrUnavailable) {
			return err
		}
		if rest(ctx, faultPause); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// Callback checks the signature of an HttpWebhook's URL, and returns the way to answer the action.
func (s *Service) Callback(workflow, run string, p turn.Place, signature string) (func(context.Context, expr.Value) error, error) {
	if !hmac.Equal([]byte(signature), []byte(s.signAction(workflow, run, p))) {
		return nil, errSignature
	}
	f, err := s.flow(workflow)
	return func(ctx context.Context, outputs expr.Value) error {
		return f.answer(ctx, run, p, turn.Answer{Outputs: expr.JSON{Value: outputs}})
	}, err
}

// answer stores the first answer to an HttpWebhook, and refuses any other.
func (f *flow) answer(ctx context.Context, run string, p turn.Place, answer turn.Answer) error {
	return f.depot.Update(ctx, func(tx *depot.Tx) error {
		if tx.Get(turn.GatesPrefix(run)+p.String()) == nil || tx.Get(turn.AnswerKey(run, p)) != nil {
			return refusal(http.StatusConflict, "the action %.100q does not wait for an answer: it has one, or has ended", p.Action)
		}
		tx.Save(turn.AnswerKey(run, p), answer)
		tx.Send(message(run, turn.Event{Kind: turn.Answered, Place: p}, time.Time{}), f.turns)
		return nil
	})
}

package eventgrid

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/outbound"
	"github.com/peeklock/peeklock/internal/wire"
)

var webhookLimits = outbound.Limits{Timeout: 30 * time.Second, MaxReply: 64 << 10}

// webhook makes the calls of a subscription, which may not be stored yet.
type webhook struct {
	terms
	topic *Topic
	name  string
}

func (t *Topic) webhook(name string, terms terms) webhook { return webhook{terms, t, name} }

func (w webhook) header(kind string, e event.Event, earlierAttempts int) http.Header {
	header := http.Header{}
	for name, value := range w.Destination.headers(w.name, kind, e, earlierAttempts) {
		header.Set(name, value)
	}
	return header
}

// token returns none unless the subscription asks for one. It fails only while
// the store cannot give the key, and never after it has once succeeded.
func (w webhook) token() (string, error) {
	if d := w.Destination; d.Audience != "" {
		return w.topic.service.signer.Token(d.Tenant, d.Audience)
	}
	return "", nil
}

// call returns a reply once the status has come, whatever became of the body.
func (w webhook) call(ctx context.Context, method string, header http.Header, body []byte) (*outbound.Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, w.Destination.URL, bytes.NewReader(body))
	if err != nil {
		return nil, outbound.ErrRefused // its own words would quote the URL
	}
	request.Header = header
	if token, err := w.token(); err != nil {
		return nil, err
	} else if token != "" {
		header.Set("Authorization", "Bearer "+token)
	}
	reply, err := w.topic.service.calls.Do(request, webhookLimits)
	if reply != nil {
		err = nil
	}
	return reply, err
}

// deliver makes one call for parcels that have the same headers, and gives its outcome.
func (w webhook) deliver(ctx context.Context, parcels []*parcel) wire.GridAttempt {
	events, earlier := make([]event.Event, len(parcels)), 0
	for i, p := range parcels {
		events[i], earlier = p.event, max(earlier, p.trail.count())
	}
	header := w.header("Notification", events[0], earlier)
	contentType, body := event.Webhook(w.Schema, events, w.Destination.batches())
	header.Set("Content-Type", contentType)
	if w.Schema == event.CloudEvents {
		header.Set("Origin", origin)
	}
	reply, err := w.call(ctx, http.MethodPost, header, body)
	switch {
	case err == nil:
		return wire.GridAttempt{Outcome: outcomeOf(reply.Status), Status: reply.Status}
	case errors.Is(err, outbound.ErrTimeout):
		return failure(timedOut, err.Error())
	case errors.Is(err, outbound.ErrResolution):
		return failure(resolutionError, err.Error())
	}
	return failure(socketError, err.Error())
}

// batches is false for Azure's own defaults of 1 and 64, which its tools write into every subscription.
func (d *destination) batches() bool {
	events, _ := d.batchLimits()
	return events > 1
}

func (d *destination) batchLimits() (events, bytes int) {
	if d.MaxEvents == nil && d.Kilobytes != nil {
		return event.MaxEvents, *d.Kilobytes << 10
	}
	return or(d.MaxEvents, 1), or(d.Kilobytes, 64) << 10
}

// pack divides parcels among calls, in order. Events go together only if their
// headers agree, and one that is over the size goes alone.
func (w webhook) pack(parcels []*parcel) (calls [][]*parcel) {
	type open struct{ index, size int }
	_, room := w.Destination.batchLimits()
	byHeaders := map[string]open{}
	for _, p := range parcels {
		var key []byte
		for name, value := range w.Destination.headers("", "", p.event, 0) {
			key = append(key, name+":"+value+"\n"...)
		}
		size := len(p.event.As(w.Schema).JSON()) + 1
		call, ok := byHeaders[string(key)]
		if !ok || call.size+size > room {
			call, calls = open{len(calls), 1}, append(calls, nil)
		}
		calls[call.index] = append(calls[call.index], p)
		byHeaders[string(key)] = open{call.index, call.size + size}
	}
	return calls
}

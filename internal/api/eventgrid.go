package api

import (
	"bytes"
	"errors"
	"math"
	"net/http"
	"net/url"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	gridTopicPath        = "/eventgrid/topics/{topic}"
	gridSubscriptionPath = gridTopicPath + "/subscriptions/{subscription}"
)

var eventGridRoutes = []route{
	plain("GET /eventgrid/topics", "", http.StatusOK, (*call).gridTopics),
	plain("GET "+gridTopicPath, "", http.StatusOK, (*call).describeGridTopic),
	with("PUT "+gridTopicPath, "", http.StatusOK, (*call).putGridTopic),
	plain("DELETE "+gridTopicPath, "", http.StatusNoContent, (*call).deleteGridTopic),
	plain("GET "+gridTopicPath+"/keys", "", http.StatusOK, (*call).gridKeys),
	with("POST "+gridTopicPath+"/events", "", http.StatusCreated, (*call).publishGridEvents),

	plain("GET "+gridSubscriptionPath, "", http.StatusOK, (*call).describeGridSubscription),
	with("PUT "+gridSubscriptionPath, "", http.StatusOK, (*call).putGridSubscription),
	plain("DELETE "+gridSubscriptionPath, "", http.StatusNoContent, (*call).deleteGridSubscription),

	plain("GET "+gridSubscriptionPath+"/events", "from limit", http.StatusOK, browseGrid(false)),
	plain("GET "+gridSubscriptionPath+"/deadletters", "from limit", http.StatusOK, browseGrid(true)),
	with("POST "+gridSubscriptionPath+"/deadletters/replay", "", http.StatusOK, (*call).replayGrid),
	with("POST "+gridSubscriptionPath+"/deadletters/discard", "", http.StatusOK, (*call).discardGrid),
}

// gridTopic returns the first fault in the parameters too, so read those before it.
func (c *call) gridTopic() (*eventgrid.Topic, error) {
	if c.fault != nil {
		return nil, c.fault
	}
	return c.EventGrid.Topic(c.r.PathValue("topic"))
}

func (c *call) gridSubscription() (*eventgrid.Subscription, error) {
	t, err := c.gridTopic()
	if err != nil {
		return nil, err
	}
	return t.Subscription(c.r.PathValue("subscription"))
}

// logGrid says who has done something, which the service does not know.
func (c *call) logGrid(what string, err error, more ...any) error {
	if err == nil {
		about := []any{"topic", c.r.PathValue("topic"), "by", c.grant.Caller(c.r.RemoteAddr)}
		if name := c.r.PathValue("subscription"); name != "" {
			about = append(about, "subscription", name)
		}
		c.Logger.Info(what, append(about, more...)...)
	}
	return err
}

func (c *call) gridTopics() (wire.GridTopicList, error) {
	list := wire.GridTopicList{Now: c.now(), Topics: []wire.GridTopic{}}
	for _, t := range c.EventGrid.Topics() {
		about, err := t.Describe(c.ctx)
		if current, _ := c.EventGrid.Topic(t.Name()); current != t {
			continue // it has just been deleted
		} else if err != nil {
			return list, err
		}
		list.Topics = append(list.Topics, about)
	}
	return list, nil
}

func (c *call) describeGridTopic() (wire.GridTopic, error) {
	t, err := c.gridTopic()
	if err != nil {
		return wire.GridTopic{}, err
	}
	return t.Describe(c.ctx)
}

func (c *call) putGridTopic(settings wire.GridTopicSettings) (wire.GridTopic, error) {
	t, err := c.EventGrid.PutTopic(c.ctx, c.r.PathValue("topic"), settings)
	if c.logGrid("a manager has put an Event Grid topic", err) != nil {
		return wire.GridTopic{}, err
	}
	return t.Describe(c.ctx)
}

func (c *call) deleteGridTopic() (none, error) {
	return none{}, c.logGrid("a manager has deleted an Event Grid topic", c.EventGrid.DeleteTopic(c.ctx, c.r.PathValue("topic")))
}

func (c *call) gridKeys() (wire.GridKeys, error) {
	t, err := c.gridTopic()
	if err != nil {
		return wire.GridKeys{}, err
	}
	settings, endpoint := t.Settings(), url.URL{Scheme: "http", Host: c.r.Host}
	if c.r.TLS != nil {
		endpoint.Scheme = "https"
	}
	switch settings.Kind {
	case eventgrid.System:
		return wire.GridKeys{}, wire.Invalid("%q is a system topic, which has no keys: only the server publishes to it", t.Name())
	case eventgrid.Custom:
		endpoint.Path = "/" + t.Name() + "/api/events"
	}
	return wire.GridKeys{Endpoint: endpoint.String(), Key: settings.Key, SecondKey: settings.SecondKey}, nil
}

func (c *call) publishGridEvents(p wire.GridPublishing) (wire.GridCount, error) {
	t, err := c.gridTopic()
	if err != nil {
		return wire.GridCount{}, err
	}
	texts := make([][]byte, len(p.Events))
	for i, text := range p.Events {
		texts[i] = text
	}
	batch := append(append([]byte("["), bytes.Join(texts, []byte(","))...), ']')
	events, err := t.Input().Parse(http.Header{"Content-Type": {"application/cloudevents-batch+json"}}, batch)
	if errors.Is(err, event.ErrTooLarge) {
		return wire.GridCount{}, &wire.Refusal{Status: http.StatusRequestEntityTooLarge, Why: err.Error()}
	} else if err != nil {
		return wire.GridCount{}, wire.Invalid("%v", err)
	}
	return wire.GridCount{Events: len(events)}, t.Publish(c.ctx, events)
}

func (c *call) describeGridSubscription() (wire.GridSubscription, error) {
	s, err := c.gridSubscription()
	if err != nil {
		return wire.GridSubscription{}, err
	}
	return s.Describe(c.ctx)
}

// putGridSubscription waits for a webhook's handshake, which [transferTime] leaves room for.
func (c *call) putGridSubscription(settings wire.GridSubscriptionSettings) (wire.GridSubscription, error) {
	t, err := c.gridTopic()
	if err != nil {
		return wire.GridSubscription{}, err
	}
	s, err := t.Subscribe(c.ctx, c.r.PathValue("subscription"), settings.Properties)
	if c.logGrid("a manager has put an event subscription", err) != nil {
		return wire.GridSubscription{}, err
	}
	return s.Describe(c.ctx)
}

func (c *call) deleteGridSubscription() (none, error) {
	t, err := c.gridTopic()
	if err != nil {
		return none{}, err
	}
	return none{}, c.logGrid("a manager has deleted an event subscription", t.Unsubscribe(c.ctx, c.r.PathValue("subscription")))
}

func browseGrid(dead bool) func(*call) (wire.GridEvents, error) {
	return func(c *call) (wire.GridEvents, error) {
		from, limit := c.number("from", 0, 0, math.MaxInt64), c.number("limit", 50, 1, 250)
		s, err := c.gridSubscription()
		if err != nil {
			return wire.GridEvents{}, err
		}
		return s.Browse(c.ctx, dead, from, int(limit))
	}
}

func (c *call) replayGrid(choice wire.GridChoice) (wire.GridCount, error) {
	s, err := c.gridSubscription()
	if err != nil {
		return wire.GridCount{}, err
	}
	n, err := s.Replay(c.ctx, choice, c.grant.Caller(c.r.RemoteAddr))
	return c.triagedGrid("replayed", n, err)
}

func (c *call) discardGrid(choice wire.GridChoice) (wire.GridCount, error) {
	s, err := c.gridSubscription()
	if err != nil {
		return wire.GridCount{}, err
	}
	n, err := s.Discard(c.ctx, choice)
	return c.triagedGrid("discarded", n, err)
}

// triagedGrid logs the part that was done, even if the rest has failed.
func (c *call) triagedGrid(done string, n int, err error) (wire.GridCount, error) {
	if n > 0 {
		_ = c.logGrid("a manager has "+done+" dead events", nil, "events", n)
	}
	return wire.GridCount{Events: n}, err
}

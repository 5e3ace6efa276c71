package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
)

// call is the body of any request.
type call struct {
	Name, Topic string
	Config      json.RawMessage
	Rules       []broker.Rule
	Seconds     float64
}

func (h *host) do(ctx context.Context, path string, c *call) (any, error) {
	switch path {
	case "/advance":
		h.clock.Advance(time.Duration(c.Seconds * float64(time.Second)))
		return nil, nil
	case "/stop":
		return nil, h.stop()
	case "/start":
		return nil, h.start()
	}
	if h.server == nil {
		return nil, errors.New("the server is stopped")
	}
	ns := h.server.Namespace()
	switch path {
	case "/queue":
		return nil, put(ctx, c, ns.CreateQueue, ns.UpdateQueue)
	case "/topic":
		return nil, put(ctx, c, ns.CreateTopic, ns.UpdateTopic)
	case "/subscription":
		topic, err := ns.Topic(c.Topic)
		if err != nil {
			return nil, err
		}
		return nil, put(ctx, c, func(ctx context.Context, name string, config broker.SubscriptionConfig) (*actors.Subscription, error) {
			return topic.CreateSubscription(ctx, name, config, c.Rules...)
		}, topic.UpdateSubscription)
	case "/delete-queue":
		return nil, ns.DeleteQueue(ctx, c.Name)
	case "/stats":
		q, err := find(ns, c)
		if err != nil {
			return nil, err
		}
		return q.Stats(ctx)
	}
	return nil, errors.New("no such call")
}

// put creates an entity, or updates it if it exists.
func put[Config, Handle any](ctx context.Context, c *call,
	create func(context.Context, string, Config) (Handle, error), update func(context.Context, string, Config) error,
) error {
	var config Config
	err := decode(bytes.NewReader(c.Config), &config)
	if err == nil {
		_, err = create(ctx, c.Name, config)
	}
	if errors.Is(err, broker.ErrEntityAlreadyExists) {
		return update(ctx, c.Name, config)
	}
	return err
}

func find(ns *actors.Namespace, c *call) (*actors.Queue, error) {
	if c.Topic == "" {
		return ns.Queue(c.Name)
	}
	topic, err := ns.Topic(c.Topic)
	if err != nil {
		return nil, err
	}
	s, err := topic.Subscription(c.Name)
	if err != nil {
		return nil, err
	}
	return s.Queue, nil
}

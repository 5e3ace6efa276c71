package eventgrid

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/realtime"
)

// A system topic says that an entity has messages and no receiver: at once when the
// first arrives, and then every two minutes. The actors give the first notice, and
// a scheduled message each later one, so nothing polls.

const (
	activeEvent = "Microsoft.ServiceBus.ActiveMessagesAvailableWithNoListeners"
	deadEvent   = "Microsoft.ServiceBus.DeadletterMessagesAvailableWithNoListeners"

	watchLane = "$watch"
	reminder  = 2 * time.Minute
)

func checkSystemTypes(types []string) error {
	for _, name := range types {
		if !slices.ContainsFunc([]string{"All", activeEvent, deadEvent}, func(known string) bool { return strings.EqualFold(known, name) }) {
			return invalid("filter.includedEventTypes", "%.100q is not raised here: use %s or %s", name, activeEvent, deadEvent)
		}
	}
	return nil
}

type watch struct {
	*Topic
	timers  *depot.Lane
	manager *manage.Manager
	looking sync.Mutex // or a notice could rely on a timer that is about to end

	mu      sync.Mutex
	noticed map[string]bool // paths
	wake    chan struct{}
}

// raised is stored under "raised/PATH" while reminders are running.
type raised struct {
	At    time.Time `json:"at"`
	Timer string    `json:"timer"` // the id of the message that is the next reminder
}

func (t *Topic) startWatch() error {
	s, ctx := t.service, t.crew.ctx
	timers, err := t.depot.OpenLane(ctx, watchLane, depot.LaneConfig{})
	if err != nil {
		return err
	}
	w := &watch{Topic: t, timers: timers, manager: manage.New(s.options.Namespace), noticed: map[string]bool{}, wake: make(chan struct{}, 1)}
	t.watch = w
	s.systems.Store(t, nil)
	plumbing := actors.Plumbing{Namespace: s.options.Namespace}
	plumbing.OnUnheard(func(path string) {
		for t := range s.systems.Range {
			t.(*Topic).watch.notice(path)
		}
	})
	t.crew.running.Go(func() {
		t.crew.consume(timers.Queue, consumers.Config{}, func(ctx context.Context, m *broker.ReceivedMessage) error { return w.look(ctx, string(m.Body), m) })
	})
	t.crew.running.Go(func() { w.catchUp(ctx, plumbing) })
	t.crew.running.Go(func() { w.heed(ctx) })
	return nil
}

// catchUp stands in for the notices that came before anyone watched. It goes on
// until every entity has answered.
func (w *watch) catchUp(ctx context.Context, plumbing actors.Plumbing) {
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		reports, err := plumbing.Examine(ctx)
		for _, r := range reports {
			w.noticeBacklog(r)
		}
		if w.crew.report(err); err == nil || realtime.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (w *watch) noticeBacklog(r command.Report) {
	path := r.Entity
	if r.Subscription != "" {
		path += "/Subscriptions/" + r.Subscription
	}
	if r.Stats.Active > 0 {
		w.notice(path)
	}
	if r.Stats.DeadLetters.Active > 0 {
		w.notice(path + journal.DeadLetters.Suffix())
	}
}

// notice runs on an actor's goroutine.
func (w *watch) notice(path string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noticed[path] = true
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *watch) heed(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		}
		w.mu.Lock()
		paths := w.noticed
		w.noticed = map[string]bool{}
		w.mu.Unlock()
		troubled := false
		for path := range paths {
			if err := w.look(ctx, path, nil); err != nil {
				w.crew.report(err)
				w.notice(path)
				troubled = true
			}
		}
		if troubled && realtime.Sleep(ctx, time.Second) != nil {
			return
		}
	}
}

// look raises an event for a path if one is called for. timer is nil after a notice.
func (w *watch) look(ctx context.Context, path string, timer *broker.ReceivedMessage) error {
	w.looking.Lock()
	defer w.looking.Unlock()
	e, oldest, err := w.unheard(ctx, path)
	if err != nil || timer == nil && oldest.IsZero() {
		return err
	}
	key, now := "raised/"+strings.ToLower(path), w.service.options.Namespace.Clock().Now()
	var count func()
	err = w.depot.Update(ctx, func(tx *depot.Tx) error {
		var last raised
		running := tx.Load(key, &last)
		if count = nil; timer != nil {
			tx.Complete(w.timers.Queue, timer)
		}
		switch {
		case timer != nil && timer.MessageID != last.Timer: // a later event has its own
		case timer == nil && running && !oldest.After(last.At): // the last event told of these messages
		case oldest.IsZero():
			tx.Delete(key)
		default:
			count = w.route(tx, e)
			next := raised{now, uuid.NewString()}
			tx.Save(key, next)
			tx.Send(broker.Message{MessageID: next.Timer, Body: []byte(path), ScheduledEnqueueTime: now.Add(reminder)}, w.timers)
		}
		return nil
	})
	if err == nil && count != nil {
		count()
	}
	return err
}

// unheard returns the event for a path, and when its first message came. That
// time is zero if it has none, or has a receiver.
func (w *watch) unheard(ctx context.Context, path string) (_ event.Event, oldest time.Time, _ error) {
	name, dead := strings.CutSuffix(path, journal.DeadLetters.Suffix())
	entity, err := w.manager.Find(name)
	var reports []command.Report
	if err == nil {
		reports, err = actors.Plumbing{Namespace: w.service.options.Namespace}.Examine(ctx, entity.Handle)
	}
	if errors.Is(err, broker.ErrEntityNotFound) { // as for a transfer dead-letter queue, which raises nothing
		err = nil
	}
	for _, r := range reports {
		switch {
		case r.IsTopic && r.Subscription == "", entity.Topic != "" && !strings.EqualFold(r.Subscription, entity.Name):
		case dead && r.Stats.DeadLetters.Active > 0 && r.DeadReceivers == 0:
			return w.eventFor(entity, true), r.OldestDead, err
		case !dead && r.Stats.Active > 0 && r.Receivers+r.SessionsHeld == 0:
			return w.eventFor(entity, false), r.Oldest, err
		}
	}
	return event.Event{}, time.Time{}, err
}

func (w *watch) eventFor(entity manage.Entity, dead bool) event.Event {
	options := w.service.options
	data := map[string]any{"namespaceName": options.NamespaceName, "entityType": "queue", "queueName": entity.Name, "topicName": nil, "subscriptionName": nil}
	path, subject, kind := entity.Name, "queues/"+entity.Name, activeEvent
	if entity.Topic != "" {
		data["entityType"], data["queueName"], data["topicName"], data["subscriptionName"] = "subscriber", nil, entity.Topic, entity.Name
		path = entity.Topic + "/subscriptions/" + entity.Name
		subject = "topics/" + path
	}
	if dead {
		path, kind = path+"/$deadletterqueue", deadEvent
	}
	data["requestUri"] = options.BaseURL + "/" + path + "/messages/head"
	text, _ := json.Marshal(data) // it is plain data
	return event.New(event.Fields{
		ID: uuid.NewString(), Topic: w.ID(), Subject: subject, Type: kind, DataVersion: "1", Time: w.service.now().Format(time.RFC3339Nano), Data: text,
	})
}

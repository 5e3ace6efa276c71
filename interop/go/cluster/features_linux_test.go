package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/messaging"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	eh "github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus/admin"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/eventgrid/azeventgrid"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/wire"
)

// A stage has all that is tested on the node that is to die. The clients are on the other
// two, and retry as an application's do. They are not touched when the owner goes.
type stage struct {
	*cluster
	t                *testing.T
	owner, near, far *node
	toNear, toFar    *sb.Client
	site             *site

	lastActs []func() // just before the owner is killed
}

func TestFeaturesThroughOtherNodesAndAcrossAFailover(t *testing.T) {
	t.Parallel()
	s := &stage{t: t, cluster: newCluster(t, false), site: startSite(t)}
	workflows := s.site.writeWorkflow(t)
	for _, n := range s.nodes {
		n.flags = append(n.flags, "--workflows", workflows)
	}
	s.start()
	s.owner = s.agreedHost()
	s.near, s.far = s.without(s.owner)[0], s.without(s.owner)[1]
	retry := sb.RetryOptions{MaxRetries: 100, RetryDelay: 50 * time.Millisecond, MaxRetryDelay: 200 * time.Millisecond}
	s.toNear, s.toFar = s.near.connect(retry), s.far.connect(retry)

	// Each does its first part, and returns the rest, which starts the moment that the owner has stopped.
	var lastActs []func()
	rest := map[string]func(*testing.T){}
	for name, feature := range map[string]func(*stage) func(){
		"timer": (*stage).timer, "topic": (*stage).topic, "session": (*stage).session, "forwarding": (*stage).forwarding,
		"management": (*stage).management, "event hub": (*stage).hub, "Event Grid": (*stage).eventGrid, "workflow": (*stage).workflow,
	} {
		own := *s
		after := feature(&own)
		lastActs, rest[name] = append(lastActs, own.lastActs...), func(t *testing.T) {
			own.t = t
			after()
		}
	}
	for _, act := range lastActs {
		act()
	}
	// It hangs before it dies, so that there are requests under way that it never answers.
	s.owner.freeze()
	var running sync.WaitGroup
	defer running.Wait()
	for name, after := range rest {
		running.Go(func() { t.Run(name, after) })
	}
	pause(t.Context(), 300*time.Millisecond)
	s.owner.kill()
	s.site.open.Store(true)
}

// agreedHost waits for the services to stay put, since they start on whichever node is first.
func (s *stage) agreedHost() *node {
	for {
		before := s.settle(s.nodes...).Services
		if pause(s.t.Context(), time.Second); s.settle(s.nodes...).Services == before {
			return s.at(before)
		}
	}
}

func (s *stage) send(to string, m *sb.Message) {
	s.t.Helper()
	sender, err := s.toNear.NewSender(to, nil)
	check(s.t, err)
	defer discard(sender)
	check(s.t, sender.SendMessage(patient(s.t), m, nil))
}

func text(body string) *sb.Message { return &sb.Message{Body: []byte(body), Subject: &body} }

func (s *stage) receiver(from string) *sb.Receiver {
	r, err := s.toFar.NewReceiverForQueue(from, nil)
	check(s.t, err)
	return r
}

// next bears with errors, as the SDK leaves it to its caller to receive again.
func (s *stage) next(r receiver, want string) *sb.ReceivedMessage {
	s.t.Helper()
	var got []*sb.ReceivedMessage
	eventually(s.t, "the message "+want, func() (err error) {
		if got, err = r.ReceiveMessages(patient(s.t), 1, nil); err == nil && len(got) == 0 {
			return errors.New("none came")
		}
		return err
	})
	if string(got[0].Body) != want {
		s.t.Fatalf("received %q, want %q", got[0].Body, want)
	}
	return got[0]
}

func (s *stage) take(r receiver, want ...string) {
	s.t.Helper()
	for _, body := range want {
		check(s.t, r.CompleteMessage(patient(s.t), s.next(r, body), nil))
	}
}

// Nothing asks for the timer's queue after the failover. What expires there is
// forwarded to a queue on another node, where it is seen.
func (s *stage) timer() func() {
	seen := s.entityOn(s.far, "queue", "seen", wire.Settings{})
	alone := s.entityOn(s.owner, "queue", "alone", wire.Settings{DefaultTimeToLive: new("1s"), DeadLetterOnExpiration: new(true), ForwardDeadLetteredMessagesTo: &seen})
	expire := func(body string, after time.Duration) {
		m := text(body)
		m.ScheduledEnqueueTime = new(clockx.Real().Now().Add(after))
		s.send(alone, m)
	}
	r := s.receiver(seen)
	expire("before", 100*time.Millisecond)
	s.take(r, "before")
	s.lastActs = append(s.lastActs, func() { expire("after", 6*time.Second) }) // when the successor has it
	return func() { s.take(r, "after") }
}

func (s *stage) topic() func() {
	topic := s.entityOn(s.owner, "topic", "topic", wire.Settings{})
	check(s.t, s.near.create("subscription", topic+"/Subscriptions/all", wire.Settings{}))
	check(s.t, s.near.call("POST", "/-/api/entities", wire.NewEntity{
		Kind: "subscription", Path: topic + "/Subscriptions/red", Rules: []wire.Rule{{Name: "red", Filter: &wire.SQL{Expression: "sys.Label LIKE 'red%'"}}},
	}, nil))
	all, red := s.receiver(topic+"/Subscriptions/all"), s.receiver(topic+"/Subscriptions/red")
	s.send(topic, text("blue 1"))
	s.send(topic, text("red 1"))
	s.take(all, "blue 1")
	s.take(red, "red 1")
	locked := s.next(all, "red 1")
	return func() {
		s.send(topic, text("blue 2"))
		s.send(topic, text("red 2"))
		err := all.CompleteMessage(patient(s.t), locked, nil)
		if e, ok := errors.AsType[*sb.Error](err); !ok || e.Code != sb.CodeLockLost {
			s.t.Errorf("settling with the dead owner's lock gave %v", err)
		}
		s.take(all, "red 1", "blue 2", "red 2")
		s.take(red, "red 2")
	}
}

func (s *stage) session() func() {
	queue := s.sessionQueueOn(s.owner, "carts")
	for _, body := range []string{"1", "2", "3"} {
		s.send(queue, &sb.Message{MessageID: &body, Body: []byte(body), SessionID: new("cart")})
	}
	first, err := s.toFar.AcceptNextSessionForQueue(patient(s.t), queue, nil)
	check(s.t, err)
	if _, err := s.near.connect(sb.RetryOptions{MaxRetries: -1}).AcceptSessionForQueue(patient(s.t), queue, "cart", nil); err == nil || !strings.Contains(err.Error(), "session-cannot-be-locked") {
		s.t.Errorf("accepting a held session through another node gave %v", err)
	}
	s.take(first, "1")
	check(s.t, first.SetSessionState(patient(s.t), []byte("did 1"), nil))
	s.next(first, "2")
	return func() {
		var second *sb.SessionReceiver
		eventually(s.t, "the session", func() (err error) { // the SDK does not retry this
			second, err = s.toNear.AcceptSessionForQueue(patient(s.t), queue, "cart", nil)
			return err
		})
		if state, err := second.GetSessionState(patient(s.t), nil); err != nil || string(state) != "did 1" {
			s.t.Errorf("the session's state is %q, %v", state, err)
		}
		s.send(queue, &sb.Message{MessageID: new("1"), Body: []byte("a duplicate"), SessionID: new("cart")})
		s.send(queue, &sb.Message{MessageID: new("4"), Body: []byte("4"), SessionID: new("cart")})
		s.take(second, "2", "3", "4")
	}
}

func (s *stage) forwarding() func() {
	end := s.entityOn(s.far, "queue", "end", wire.Settings{})
	middle := s.entityOn(s.owner, "queue", "middle", wire.Settings{ForwardTo: &end})
	start := s.entityOn(s.near, "queue", "start", wire.Settings{ForwardTo: &middle})
	r := s.receiver(end)
	s.send(start, text("1"))
	s.take(r, "1")
	s.lastActs = append(s.lastActs, func() { s.send(start, text("2")) })
	return func() {
		s.send(start, text("3"))
		s.take(r, "2", "3")
	}
}

// The SDK does not retry at all if an answer's Retry-After, which is 1 s, is above MaxRetryDelay.
var overHTTP = azcore.ClientOptions{
	Transport: plainly{}, Retry: policy.RetryOptions{MaxRetries: 100, RetryDelay: 50 * time.Millisecond, MaxRetryDelay: time.Second},
}

// plainly is for the SDKs' clients that know only https.
type plainly struct{}

func (plainly) Do(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme = "http"
	return web.Do(r)
}

// Whatever one node has confirmed, another shows at once.
func (s *stage) management() func() {
	manager := func(n *node) *admin.Client {
		client, err := admin.NewClientFromConnectionString(n.connectionString(), &admin.ClientOptions{ClientOptions: overHTTP})
		check(s.t, err)
		return client
	}
	near, far := manager(s.near), manager(s.far)
	create := func(name string) error {
		_, err := near.CreateQueue(patient(s.t), name, nil)
		return err
	}
	edit := func(name string, deliveries int32) {
		got, err := near.GetQueue(patient(s.t), name, nil)
		check(s.t, err)
		got.MaxDeliveryCount = &deliveries
		_, err = near.UpdateQueue(patient(s.t), name, got.QueueProperties, nil)
		check(s.t, err)
	}
	want := func(name, state string) {
		s.t.Helper()
		got := "gone"
		if q, err := far.GetQueue(patient(s.t), name, nil); err != nil {
			got = err.Error()
		} else if q != nil {
			counts, err := far.GetQueueRuntimeProperties(patient(s.t), name, nil)
			check(s.t, err)
			got = fmt.Sprintf("%d deliveries, %d active", *q.MaxDeliveryCount, counts.ActiveMessageCount)
		}
		if got != state {
			s.t.Errorf("%s is %s, want %s", name, got, state)
		}
	}
	remove := func(name string) {
		_, err := near.DeleteQueue(patient(s.t), name, nil)
		check(s.t, err)
		want(name, "gone")
	}
	kept, deleted := s.createOn(s.owner, "kept", create), s.createOn(s.owner, "deleted", create)
	s.send(kept, text("1"))
	s.send(deleted, text("1"))
	edit(kept, 3)
	want(kept, "3 deliveries, 1 active")
	remove(deleted)
	return func() {
		want(kept, "3 deliveries, 1 active")
		want(deleted, "gone")
		edit(kept, 4)
		want(kept, "4 deliveries, 1 active")
		remove(kept)
		check(s.t, create(kept))
		want(kept, "10 deliveries, 0 active")
	}
}

func (s *stage) hub() func() {
	hub := s.createOn(s.owner, "hub", func(name string) error {
		return s.near.call("POST", "/-/api/eventhubs", map[string]any{"name": name}, nil)
	})
	retry := eh.RetryOptions{MaxRetries: 100, RetryDelay: 50 * time.Millisecond, MaxRetryDelay: 200 * time.Millisecond}
	producer, err := eh.NewProducerClientFromConnectionString(s.near.connectionString(), hub, &eh.ProducerClientOptions{RetryOptions: retry})
	check(s.t, err)
	s.t.Cleanup(func() { discard(producer) })
	consumer, err := eh.NewConsumerClientFromConnectionString(s.far.connectionString(), hub, eh.DefaultConsumerGroup, &eh.ConsumerClientOptions{RetryOptions: retry})
	check(s.t, err)
	s.t.Cleanup(func() { discard(consumer) })
	partition, err := consumer.NewPartitionClient("1", &eh.PartitionClientOptions{StartPosition: eh.StartPosition{Earliest: new(true)}})
	check(s.t, err)

	pass := func(number int64) {
		batch, err := producer.NewEventDataBatch(patient(s.t), &eh.EventDataBatchOptions{PartitionID: new("1")})
		check(s.t, err)
		check(s.t, batch.AddEventData(&eh.EventData{Body: fmt.Append(nil, "event ", number)}, nil))
		check(s.t, producer.SendEventDataBatch(patient(s.t), batch, nil))
		events, err := partition.ReceiveEvents(patient(s.t), 1, nil)
		check(s.t, err)
		if e := events[0]; e.SequenceNumber != number || string(e.Body) != fmt.Sprint("event ", number) {
			s.t.Errorf("read %q as number %d, want number %d", e.Body, e.SequenceNumber, number)
		}
	}
	pass(0)
	pass(1)
	return func() { pass(2) }
}

func (s *stage) eventGrid() func() {
	const key, topic = "c2VjcmV0", "/-/api/eventgrid/topics/orders"
	eventually(s.t, "Event Grid", func() error {
		return s.near.call("PUT", topic, wire.GridTopicSettings{Key: key, InputSchema: "CloudEventSchemaV1_0"}, nil)
	})
	check(s.t, s.far.call("PUT", topic+"/subscriptions/hook", json.RawMessage(`{"properties": {"retryPolicy": {"schedule": ["1s"]},
		"destination": {"endpointType": "WebHook", "properties": {"endpointUrl": "`+s.site.url+`/grid"}}}}`), nil))
	client, err := azeventgrid.NewClientWithSharedKeyCredential("https://"+s.near.listen+"/orders/api/events", azcore.NewKeyCredential(key),
		&azeventgrid.ClientOptions{ClientOptions: overHTTP})
	check(s.t, err)
	publish := func(id string) {
		_, err := client.PublishCloudEvents(patient(s.t), []messaging.CloudEvent{{SpecVersion: "1.0", ID: id, Source: "/shop", Type: "Paid"}}, nil)
		check(s.t, err)
	}
	publish("first")
	s.site.want(s.t, "/grid", "first")
	eventually(s.t, "the first delivery to be settled, or it would be repeated", func() error {
		var got wire.GridTopic
		if err := s.near.call("GET", topic, nil, &got); err != nil {
			return err
		}
		if hook := got.Subscriptions[0]; hook.Pending+hook.InFlight+hook.Retrying > 0 {
			return fmt.Errorf("the subscription is %+v", hook)
		}
		return nil
	})
	s.lastActs = append(s.lastActs, func() { publish("held") })
	return func() {
		publish("last")
		s.site.want(s.t, "/grid", "first", "held", "last")
	}
}

// A run that is between its two calls goes on, and does not repeat the first.
func (s *stage) workflow() func() {
	var w wire.Workflow
	eventually(s.t, "the workflow", func() error { return s.near.call("GET", "/-/api/workflow?workflow=calls", nil, &w) })
	_, callback, _ := strings.Cut(w.Trigger.CallbackURL, "/api/")
	check(s.t, s.far.call("POST", "/api/"+callback, map[string]string{"first": "begun", "second": "held"}, nil))
	eventually(s.t, "the run's second call", func() error { return s.site.hasRefused("/workflow") })
	return func() {
		s.site.want(s.t, "/workflow", "begun", "held")
		check(s.t, s.near.call("POST", "/api/"+callback, map[string]string{"first": "new", "second": "done"}, nil))
		s.site.want(s.t, "/workflow", "begun", "held", "new", "done")
	}
}

// A site takes JSON with an id, but the id "held" only once it is open.
type site struct {
	url  string
	open atomic.Bool

	mu      sync.Mutex
	taken   map[string][]string // by path
	refused map[string]bool
}

func startSite(t *testing.T) *site {
	s := &site{taken: map[string][]string{}, refused: map[string]bool{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var call struct{ ID string }
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case json.Unmarshal(body, &call) != nil: // Event Grid's handshake
			w.Header().Set("WebHook-Allowed-Origin", "*")
		case call.ID == "held" && !s.open.Load():
			s.refused[r.URL.Path] = true
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			s.taken[r.URL.Path] = append(s.taken[r.URL.Path], call.ID)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *site) writeWorkflow(t *testing.T) (dir string) {
	call := func(field string) string {
		return fmt.Sprintf(`"type": "Http", "inputs": {"method": "POST", "uri": "%s/workflow", "body": {"id": "@triggerBody().%s"},
			"retryPolicy": {"type": "fixed", "count": 20, "interval": "PT5S"}}`, s.url, field)
	}
	dir = t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "calls"), 0o700))
	check(t, os.WriteFile(filepath.Join(dir, "calls", "workflow.json"), []byte(`{"definition": {"triggers": {"in": {"type": "Request"}}, "actions": {
		"First": {`+call("first")+`}, "Second": {`+call("second")+`, "runAfter": {"First": ["Succeeded"]}}}}}`), 0o600))
	return dir
}

func (s *site) hasRefused(path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.refused[path] {
		return fmt.Errorf("%s has taken only %q", path, s.taken[path])
	}
	return nil
}

// want asks for each id once, in any order.
func (s *site) want(t *testing.T, path string, ids ...string) {
	t.Helper()
	eventually(t, fmt.Sprintf("%q at %s", ids, path), func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !slices.Equal(slices.Sorted(slices.Values(s.taken[path])), slices.Sorted(slices.Values(ids))) {
			return fmt.Errorf("it has taken %q", s.taken[path])
		}
		return nil
	})
}

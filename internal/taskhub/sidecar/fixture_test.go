package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

var text = wrapperspb.String

var (
	sender   = auth.Key{Name: "s", Secret: "1", Rights: auth.Send}
	listener = auth.Key{Name: "l", Secret: "2", Rights: auth.Listen}
	manager  = auth.Key{Name: "m", Secret: "3", Rights: auth.Manage}
)

// fixture is the service on a store that can fail, behind a real gRPC connection.
type fixture struct {
	testing.TB
	clock     *clockx.Mock
	disk      *storagetest.Faulty
	namespace *actors.Namespace
	service   *taskhub.Service
	hub       *taskhub.Hub
	conn      *grpc.ClientConn
	stop      func()
}

func serve(t testing.TB) *fixture { return serveOn(t, storage.NewMemory()) }

func serveOn(t testing.TB, store storage.Store) *fixture {
	f := &fixture{TB: t, clock: clockx.NewMock(), disk: storagetest.NewFaulty(store), stop: func() {}}
	f.clock.Advance(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Sub(f.clock.Now()))
	f.restart()
	t.Cleanup(func() { f.stop() })
	return f
}

func (f *fixture) restart() {
	f.stop()
	log := slog.New(slog.DiscardHandler)
	f.namespace = must(actors.Open(f.Context(), actors.Options{Store: storage.NewHandle(f.disk), Clock: f.clock, Logger: log}))
	f.service = must(taskhub.Open(f.Context(), manage.New(f.namespace).LogTo(log), log))
	f.hub = must(f.service.OpenHub(f.Context(), taskhub.DefaultHub))
	front := New(Options{Service: f.service, Keys: auth.NewKeyring(sender, manager), Anonymous: true, Logger: log})
	web := httptest.NewUnstartedServer(front)
	web.Config.Protocols = new(http.Protocols)
	web.Config.Protocols.SetUnencryptedHTTP2(true)
	web.Start()
	f.conn = must(grpc.NewClient(web.Listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	f.stop = func() {
		f.namespace.Close(context.Background()) // first, so that nothing is tidied up, as in a crash
		f.conn.Close()
		web.Close()
		front.Close()
		f.service.Close()
	}
}

func (f *fixture) equal(got, want any) {
	f.Helper()
	if !reflect.DeepEqual(got, want) {
		f.Fatalf("got  %.2000s\nwant %.2000s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// until waits for what the service does by itself. The test's own time-out bounds it.
func (f *fixture) until(done func() bool) {
	for !done() {
		check(clockx.SleepUntil(f.Context(), clockx.Real(), clockx.Real().Now().Add(time.Millisecond)))
	}
}

func (f *fixture) call(method string, in, out any) error {
	return f.conn.Invoke(f.Context(), pathPrefix+method, in, out)
}

func (f *fixture) do(method string, in any) {
	f.Helper()
	if err := f.call(method, in, &pb.Empty{}); err != nil {
		f.Fatalf("%s: %v", method, err)
	}
}

func (f *fixture) refused(code codes.Code, mention, method string, in any) {
	f.Helper()
	if err := f.call(method, in, &pb.Empty{}); status.Code(err) != code || !strings.Contains(err.Error(), mention) {
		f.Errorf("%s: got %.300v, want %v and %q", method, err, code, mention)
	}
}

func (f *fixture) start(name, id string) {
	f.Helper()
	f.do("StartInstance", &pb.CreateInstanceRequest{Name: name, InstanceId: id})
}

func (f *fixture) raise(id, name string) {
	f.Helper()
	f.do("RaiseEvent", &pb.EventSent{InstanceId: id, Name: name})
}

func (f *fixture) get(id string) wire.TaskInstance {
	return must(f.hub.Get(f.Context(), id, true)).Wire()
}

func (f *fixture) finished(id string) *pb.State {
	var answer pb.GetInstanceResponse
	check(f.call("WaitForInstanceCompletion", &pb.GetInstanceRequest{InstanceId: id, WithPayloads: true}, &answer))
	return answer.State
}

func (f *fixture) figures() wire.TaskHub { return must(f.hub.Describe(f.Context())) }

// idle waits until no work is queued or held.
func (f *fixture) idle() {
	f.until(func() bool { h := f.figures(); return h.Turns == wire.TaskWork{} && h.Activities == wire.TaskWork{} })
}

func (f *fixture) advance(d time.Duration) {
	check(actors.Plumbing{Namespace: f.namespace}.Advance(f.Context(), d, f.clock.Advance))
}

func (f *fixture) stream(ctx context.Context, method string, in any) grpc.ClientStream {
	s := must(f.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, pathPrefix+method))
	check(errors.Join(s.SendMsg(in), s.CloseSend()))
	return s
}

func (f *fixture) history(id string) (events []*pb.HistoryEvent) {
	for s := f.stream(f.Context(), "StreamInstanceHistory", &pb.InstanceRef{InstanceId: id}); ; {
		var chunk pb.HistoryChunk
		err := s.RecvMsg(&chunk)
		if errors.Is(err, io.EOF) {
			return events
		}
		check(err)
		events = append(events, chunk.Events...)
	}
}

// kinds names events, but for the one that opens each turn.
func kinds(events []*pb.HistoryEvent) string {
	var names []string
	for _, e := range events {
		if m := e.ProtoReflect(); e.GetOrchestratorStarted() == nil {
			names = append(names, string(m.WhichOneof(m.Descriptor().Oneofs().Get(0)).Name()))
		}
		if raised := e.GetEventRaised(); raised != nil {
			names[len(names)-1] = raised.Name
		}
	}
	return strings.Join(names, " ")
}

// worker is a stream whose items a test answers one by one.
type worker struct {
	*fixture
	items grpc.ClientStream
	leave context.CancelFunc
}

func (f *fixture) worker(request *pb.GetWorkItemsRequest) *worker {
	ctx, leave := context.WithCancel(f.Context())
	return &worker{f, f.stream(ctx, "GetWorkItems", request), leave}
}

func (f *fixture) anyWorker() *worker { return f.worker(&pb.GetWorkItemsRequest{}) }

func (w *worker) receive() (*pb.WorkItem, error) {
	for {
		item := new(pb.WorkItem)
		if err := w.items.RecvMsg(item); err != nil || item.GetHealthPing() == nil {
			return item, err
		}
	}
}

func (w *worker) next() *pb.WorkItem { return must(w.receive()) }

// turn takes the next item, which must be a turn with those new events.
func (w *worker) turn(want string) *pb.WorkItem {
	w.Helper()
	item := w.next()
	if item.GetOrchestrator() == nil {
		w.Fatalf("got %v, want a turn", item)
	}
	w.equal(kinds(item.GetOrchestrator().NewEvents), want)
	return item
}

func (w *worker) activity(name string) *pb.WorkItem {
	w.Helper()
	item := w.next()
	w.equal(item.GetActivity().GetName(), name)
	return item
}

func answerOf(item *pb.WorkItem, actions ...*pb.Action) *pb.OrchestratorResponse {
	return &pb.OrchestratorResponse{CompletionToken: item.CompletionToken, Actions: actions}
}

func resultOf(item *pb.WorkItem, result string) *pb.ActivityResponse {
	return &pb.ActivityResponse{CompletionToken: item.CompletionToken, Result: text(result)}
}

func (f *fixture) answer(item *pb.WorkItem, actions ...*pb.Action) {
	f.Helper()
	f.do("CompleteOrchestratorTask", answerOf(item, actions...))
}

func (f *fixture) succeed(item *pb.WorkItem, result string) {
	f.Helper()
	f.do("CompleteActivityTask", resultOf(item, result))
}

func (f *fixture) fail(item *pb.WorkItem) {
	f.Helper()
	f.do("CompleteActivityTask", &pb.ActivityResponse{CompletionToken: item.CompletionToken, Failure: &pb.Failure{ErrorType: "Busy"}})
}

// run answers each item on a goroutine of its own, until the stream ends. An activity echoes its input.
func (w *worker) run(orchestrate func(*pb.OrchestratorRequest) []*pb.Action) {
	conn := w.conn
	go func() {
		for item, err := w.receive(); err == nil; item, err = w.receive() {
			go func() { // a fault shows as an instance that does not finish
				if r := item.GetOrchestrator(); r != nil {
					_ = conn.Invoke(w.Context(), pathPrefix+"CompleteOrchestratorTask", answerOf(item, orchestrate(r)...), &pb.Empty{})
				} else {
					_ = conn.Invoke(w.Context(), pathPrefix+"CompleteActivityTask", resultOf(item, item.GetActivity().Input.GetValue()), &pb.Empty{})
				}
			}()
		}
	}()
}

func schedule(id int32, name, input string) *pb.Action {
	return &pb.Action{Id: id, Kind: &pb.Action_ScheduleTask{ScheduleTask: &pb.ScheduleTask{Name: name, Input: text(input)}}}
}

func child(id int32, name, instance string) *pb.Action {
	return &pb.Action{Id: id, Kind: &pb.Action_CreateChild{CreateChild: &pb.ChildCreated{Name: name, InstanceId: instance}}}
}

func (f *fixture) timer(id int32, d time.Duration) *pb.Action {
	return &pb.Action{Id: id, Kind: &pb.Action_CreateTimer{CreateTimer: &pb.Timer{FireAt: timestamppb.New(f.clock.Now().Add(d))}}}
}

func send(target, name string) *pb.Action {
	return &pb.Action{Kind: &pb.Action_SendEvent{SendEvent: &pb.SendEvent{Instance: &pb.Instance{InstanceId: target}, Name: name}}}
}

func end(s pb.Status, result string) *pb.Action {
	return &pb.Action{Kind: &pb.Action_Complete{Complete: &pb.Complete{Status: s, Result: text(result)}}}
}

func done() *pb.Action { return end(pb.Status_COMPLETED, "") }

// untilEvent is an orchestration that ends at its first event.
func untilEvent(r *pb.OrchestratorRequest) []*pb.Action {
	if r.NewEvents[len(r.NewEvents)-1].GetEventRaised() != nil {
		return []*pb.Action{done()}
	}
	return nil
}

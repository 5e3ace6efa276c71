package taskhub

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// historyOf returns the events of each of an instance's history records.
func historyOf(r *depot.Records, in *instance) (chunks [][]*pb.HistoryEvent, err error) {
	for _, data := range recordsOf(r, historyKey, in.ID, in.History) {
		chunk, err := decode[pb.HistoryChunk](data)
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk.Events)
	}
	return chunks, nil
}

// history returns an instance with all its events.
func (h *Hub) history(id string) (in *instance, events []*pb.HistoryEvent, err error) {
	err = h.depot.View(func(r *depot.Records) error {
		if in = loadInstance(r, id); in == nil {
			return notFound(id)
		}
		chunks, err := historyOf(r, in)
		events = slices.Concat(chunks...)
		return err
	})
	return in, events, err
}

// History gives the events of an instance's latest execution, in parts that any
// client takes. If an execution is named, it must be that one.
func (h *Hub) History(id, execution string, send func(*pb.HistoryChunk) error) error {
	in, events, err := h.history(id)
	if err != nil {
		return err
	}
	if execution != "" && execution != in.Execution {
		return refuse(ErrWrongState, "instance %q has only the history of its latest execution: name none", id)
	}
	for len(events) > 0 && err == nil {
		n, size := 1, proto.Size(events[0])
		for ; n < len(events); n++ {
			if size += proto.Size(events[n]); size > pageBytes {
				break
			}
		}
		err, events = send(&pb.HistoryChunk{Events: events[:n]}), events[n:]
	}
	return err
}

// result is an event that ends a call of an activity or a sub-orchestration.
type result interface{ GetTaskScheduledId() int32 }

// resultOf returns a *pb.TaskCompleted, a *pb.TaskFailed or nil.
func resultOf(e *pb.HistoryEvent) result {
	switch e := e.Kind.(type) {
	case *pb.HistoryEvent_TaskCompleted:
		return e.TaskCompleted
	case *pb.HistoryEvent_TaskFailed:
		return e.TaskFailed
	case *pb.HistoryEvent_ChildCompleted:
		return e.ChildCompleted
	case *pb.HistoryEvent_ChildFailed:
		return e.ChildFailed
	}
	return nil
}

// step is one thing that an orchestration did or was told.
type step struct {
	attempts []attempt // one, but for a call that was retried
	at       int       // the place in the history of the first
	turn     int       // the turn that began it
	endAt    int       // the same for the end of the last
	endTurn  int
}

type attempt struct{ start, end *pb.HistoryEvent }

func (s *step) last() *attempt { return &s.attempts[len(s.attempts)-1] }

func (a *attempt) failure() *pb.TaskFailed {
	if f := a.end.GetTaskFailed(); f != nil {
		return f
	}
	return a.end.GetChildFailed()
}

// call is what a retry has in common with the attempt before it. Some SDKs give it a new id.
type call struct {
	child       bool
	name, input string
}

func callOf(e *pb.HistoryEvent) (c call, ok bool) {
	if s := e.GetTaskScheduled(); s != nil {
		return call{false, s.Name, s.Input.GetValue()}, true
	}
	s := e.GetChildCreated()
	return call{true, s.GetName(), s.GetInput().GetValue()}, s != nil
}

// stepsOf folds a history into steps. The protocol does not mark retries, so a call
// that repeats a failed one is taken for one, and a timer set on that failure for its back-off.
func stepsOf(events []*pb.HistoryEvent) (steps []*step) {
	var (
		turn     int
		open     = map[int32]*step{}
		failed   = map[call][]*step{}
		fired    = map[int][]*step{} // by the turn that set them
		backOffs = map[*step]bool{}
	)
	end := func(id int32, at int) *step {
		s := open[id]
		if delete(open, id); s != nil {
			s.last().end, s.endAt, s.endTurn = events[at], at, turn
		}
		return s
	}
	for at, e := range events {
		switch c, isCall := callOf(e); {
		case e.GetOrchestratorStarted() != nil:
			turn++
		case resultOf(e) != nil:
			if s := end(resultOf(e).GetTaskScheduledId(), at); s != nil && s.last().failure() != nil {
				c, _ = callOf(s.last().start)
				failed[c] = append(failed[c], s)
			}
		case e.GetTimerFired() != nil:
			if s := end(e.GetTimerFired().TimerId, at); s != nil {
				fired[s.turn] = append(fired[s.turn], s)
			}
		case isCall && len(failed[c]) > 0:
			s := failed[c][0]
			if timers := fired[s.endTurn]; len(timers) > 0 {
				backOffs[timers[0]], fired[s.endTurn] = true, timers[1:]
			}
			s.attempts, failed[c], open[e.EventId] = append(s.attempts, attempt{start: e}), failed[c][1:], s
		default:
			s := &step{attempts: []attempt{{start: e}}, at: at, turn: turn}
			if steps = append(steps, s); isCall || e.GetTimerCreated() != nil {
				open[e.EventId] = s
			}
		}
	}
	return slices.DeleteFunc(steps, func(s *step) bool { return backOffs[s] })
}

package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
)

var rewrite = flag.Bool("rewrite", false, "write the queue's answers into the scenario files, for review in the diff")

// A scenario is a story told to a queue. A line is a comment, a command, or,
// indented, a line of the answer to the command above it. Messages are named by
// their bodies, and a name stands for that message's latest lock token; "as=x"
// keeps a token under a name of its own.
func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("testdata/scenarios/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want := strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")
			got := play(t, want)
			if *rewrite {
				if err := os.WriteFile(path, []byte(strings.Join(got, "\n")), 0o600); err != nil {
					t.Fatal(err)
				}
				return
			}
			for i := range max(len(got), len(want)) {
				if i >= len(got) || i >= len(want) || got[i] != want[i] {
					t.Fatalf("%s:%d differs. The story so far:\n%s", path, i+1, strings.Join(got[:min(i+1, len(got))], "\n"))
				}
			}
		})
	}
}

func play(t *testing.T, lines []string) (told []string) {
	s := &story{t: t, now: start, tokens: map[string]broker.LockToken{}}
	for _, line := range lines {
		if strings.HasPrefix(line, " ") {
			continue
		}
		told = append(told, line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		answers, err := s.do(line)
		if err != nil {
			answers = []string{"refused: " + kindOf(err)}
		}
		if len(s.options) > 0 {
			t.Fatalf("%q does not take %v", line, s.options)
		}
		for _, answer := range answers {
			told = append(told, "    "+answer)
		}
	}
	return told
}

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type story struct {
	t       *testing.T
	queue   *broker.Queue
	now     time.Time
	tokens  map[string]broker.LockToken
	options map[string]string // of the current command, until they are used
}

func (s *story) do(line string) ([]string, error) {
	var args []string
	s.options = map[string]string{}
	for _, word := range strings.Fields(line) {
		if name, value, ok := strings.Cut(word, "="); ok {
			s.options[name] = value
		} else {
			args = append(args, word)
		}
	}
	q := s.queue
	if args[0] == "dlq" {
		q, args = q.DeadLetters(), args[1:]
	}
	verb, args := args[0], args[1:]
	switch verb {
	case "queue":
		return nil, s.create()
	case "at":
		s.now = start.Add(parse(s, time.ParseDuration, args[0]))
		return nil, nil
	case "send":
		return s.send(q, args)
	case "cancel":
		return nil, q.CancelScheduled(s.now, s.numbers(args)...)
	case "receive", "receive-deferred", "peek":
		return s.fetch(q, verb, args)
	case "complete", "abandon", "defer", "dead-letter", "release":
		return nil, s.settle(q, verb, args[0])
	case "renew":
		until, err := q.RenewLock(s.now, s.token(args[0]), s.duration("by"))
		return []string{"until " + since(until)}, err
	case "stats":
		stats := q.Stats(s.now)
		return []string{fmt.Sprintf("%+v, dead letters: %d", stats.Counts, stats.DeadLetters.Total())}, nil
	case "next-deadline":
		if due, ok := q.NextDeadline(); ok {
			return []string{since(due)}, nil
		}
		return []string{"none"}, nil
	}
	return s.session(q, verb, args)
}

func (s *story) create() (err error) {
	config := broker.QueueConfig{
		LockDuration: s.duration("lock"), MaxDeliveryCount: s.number("max-deliveries"),
		RequiresSession: s.option("sessions") == "yes", DuplicateDetectionWindow: s.duration("duplicates"),
		DefaultTimeToLive: s.duration("ttl"), DeadLetterOnExpiration: s.option("expired") == "dead-letter",
		MaxSizeInMegabytes: s.number("megabytes"),
	}
	config.RequiresDuplicateDetection = config.DuplicateDetectionWindow != 0
	s.queue, err = broker.NewQueue(config)
	return err
}

func (s *story) send(q *broker.Queue, names []string) (answers []string, err error) {
	template := broker.Message{MessageID: s.option("id"), SessionID: broker.SessionID(s.option("session")), TimeToLive: s.duration("ttl")}
	if at := s.duration("at"); at != 0 {
		template.ScheduledEnqueueTime = start.Add(at)
	}
	padding := strings.Repeat(" ", s.number("kilobytes")<<10)
	var messages []broker.Message
	for _, name := range names {
		template.Body = []byte(name + padding)
		messages = append(messages, template)
	}
	receipts, err := q.Send(s.now, messages...)
	for i, r := range receipts {
		if r.Duplicate {
			answers = append(answers, fmt.Sprintf("%s is dropped as a duplicate of #%d", names[i], r.SequenceNumber))
		} else {
			answers = append(answers, fmt.Sprintf("%s is #%d", names[i], r.SequenceNumber))
		}
	}
	return answers, err
}

func (s *story) fetch(q *broker.Queue, verb string, args []string) (answers []string, err error) {
	var who broker.Receiver
	if s.option("mode") == "delete" {
		who.Mode = broker.ReceiveAndDelete
	}
	if holder := s.option("by"); holder != "" {
		who.Session = s.token(holder)
	}
	alias, session, from := s.option("as"), s.option("session"), broker.SequenceNumber(s.number("from"))

	deliveries := make([]broker.Delivery, 1)
	switch {
	case verb == "receive":
		deliveries[0], err = q.Receive(s.now, who)
	case verb == "receive-deferred":
		deliveries, err = q.ReceiveDeferred(s.now, who, s.numbers(args)...)
	case session != "":
		deliveries, err = q.PeekSession(s.now, broker.SessionID(session), from, 100)
	default:
		deliveries, err = q.Peek(s.now, from, 100)
	}
	switch {
	case errors.Is(err, broker.ErrNoMessage) || err == nil && len(deliveries) == 0:
		return []string{"nothing"}, nil
	case err != nil:
		return nil, err
	}
	for _, d := range deliveries {
		m, err := d.Decode()
		if err != nil {
			s.t.Fatal(err)
		}
		name := strings.TrimSpace(string(m.Body))
		if verb != "peek" {
			s.tokens[name], s.tokens[alias] = m.LockToken, m.LockToken
		}
		answers = append(answers, describe(name, m))
	}
	return answers, nil
}

func describe(name string, m *broker.ReceivedMessage) string {
	text := fmt.Sprintf("%s #%d, count %d", name, m.SequenceNumber, m.DeliveryCount)
	if m.State != broker.StateActive {
		text += ", " + m.State.String()
	}
	if !m.LockedUntil.IsZero() {
		text += ", locked until " + since(m.LockedUntil)
	}
	if !m.ExpiresAt.IsZero() {
		text += ", expires " + since(m.ExpiresAt)
	}
	if len(m.ApplicationProperties) > 0 {
		text += ", " + strings.TrimPrefix(fmt.Sprint(m.ApplicationProperties), "map")
	}
	return text
}

func (s *story) settle(q *broker.Queue, verb, name string) error {
	settlement := broker.Settlement{Delay: s.duration("delay"), Reason: s.option("reason"), Description: s.option("description")}
	for settlement.Outcome.String() != verb {
		settlement.Outcome++
	}
	if property, value, ok := strings.Cut(s.option("set"), ":"); ok {
		settlement.Properties = map[string]any{property: value}
	}
	return q.Settle(s.now, s.token(name), settlement)
}

// session runs the commands of a session's holder, who is named by "by=".
func (s *story) session(q *broker.Queue, verb string, args []string) ([]string, error) {
	holder := s.option("by")
	switch verb {
	case "accept":
		var lock broker.SessionLock
		var err error
		if len(args) == 0 {
			lock, err = q.AcceptNextSession(s.now)
		} else {
			lock, err = q.AcceptSession(s.now, broker.SessionID(args[0]))
		}
		if errors.Is(err, broker.ErrNoSession) {
			return []string{"nothing"}, nil
		}
		s.tokens[holder] = lock.Token
		return []string{fmt.Sprintf("%s until %s", lock.ID, since(lock.LockedUntil))}, err
	case "renew-session":
		until, err := q.RenewSessionLock(s.now, s.token(holder), 0)
		return []string{"until " + since(until)}, err
	case "close":
		return nil, q.CloseSession(s.now, s.token(holder))
	case "vanish":
		return nil, q.AbandonSession(s.now, s.token(holder))
	case "set-state":
		return nil, q.SetSessionState(s.now, s.token(holder), []byte(strings.Join(args, " ")))
	case "state":
		state, err := q.SessionState(s.now, s.token(holder))
		return []string{strconv.Quote(string(state))}, err
	}
	s.t.Fatalf("unknown command %q", verb)
	return nil, nil
}

func kindOf(err error) string {
	if field, ok := errors.AsType[*broker.FieldError](err); ok {
		return field.Unwrap().Error() + " (" + field.Field + ")"
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}

func since(t time.Time) string { return t.Sub(start).String() }

func (s *story) token(name string) broker.LockToken {
	token, ok := s.tokens[name]
	if !ok {
		s.t.Fatalf("%q has no token", name)
	}
	return token
}

func (s *story) option(name string) string {
	defer delete(s.options, name)
	return s.options[name]
}

func (s *story) duration(name string) time.Duration {
	return parse(s, time.ParseDuration, s.option(name))
}

func (s *story) number(name string) int { return parse(s, strconv.Atoi, s.option(name)) }

func (s *story) numbers(args []string) (numbers []broker.SequenceNumber) {
	for _, arg := range args {
		numbers = append(numbers, broker.SequenceNumber(parse(s, strconv.Atoi, strings.TrimPrefix(arg, "#"))))
	}
	return numbers
}

func parse[T any](s *story, read func(string) (T, error), text string) T {
	v, err := read(text)
	if err != nil && text != "" {
		s.t.Fatal(err)
	}
	return v
}

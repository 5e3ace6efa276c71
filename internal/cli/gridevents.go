package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

// publishing is the flags that make one event.
type publishing struct{ kind, subject, id, source string }

func (a *app) publish() *cobra.Command {
	var (
		given       publishing
		file, batch string
	)
	const example = `peeklock grid publish orders '{"id": 7}' --type Order.Placed --subject orders/7
peeklock grid publish orders --events events.json`
	cmd := a.onGridTopic("publish GRIDTOPIC [DATA]", "Publish an event with this JSON as its data, or a file of events", example, func(t wire.GridTopic, rest []string) error {
		var (
			p   wire.GridPublishing
			err error
		)
		switch {
		case batch == "":
			p.Events, err = a.oneEvent(t, given, rest, file)
		case len(rest) > 0 || slices.ContainsFunc([]string{"type", "subject", "id", "source", "file"}, a.given):
			err = errors.New("--events has whole events: leave out the data and the other flags")
		default:
			p.Events, err = a.eventsIn(batch)
		}
		if err != nil {
			return err
		}
		done, err := call[wire.GridCount](a, http.MethodPost, gridTopicRoute(t.Name)+"/events", nil, p)
		if err != nil {
			return err
		} else if len(t.Subscriptions) == 0 {
			a.remark("Warning: %s has no subscriptions, so nothing is kept.", t.Name)
		} else if n := a.unmatchedSince(t, done.Events); n > 0 {
			a.remark("Warning: no subscription took %s, so nothing of that is kept: compare its type and subject with the filters in peeklock grid subscription show.", Quantity(n, "event"))
		}
		return a.say(done, "Published %s to %s.", Quantity(done.Events, "event"), t.Name)
	})
	flags := cmd.Flags()
	flags.StringVar(&given.kind, "type", "", "the event's `TYPE` (default Peeklock.Test)")
	flags.StringVar(&given.subject, "subject", "", "its `SUBJECT` (default test, and none for a CloudEvent)")
	flags.StringVar(&given.id, "id", "", "its `ID` (default: a random one)")
	flags.StringVar(&given.source, "source", "", "a CloudEvent's `SOURCE` (default /peeklock)")
	flags.StringVar(&batch, "events", "", "publish the whole events in a `FILE`, all or none: an array, or one after another; - is standard input")
	return addFile(cmd, &file)
}

// unmatchedSince returns how many of the events just published were dropped. It
// returns 0 if the topic's counts cannot tell, as when others have published too.
func (a *app) unmatchedSince(before wire.GridTopic, published int) int {
	after, err := get[wire.GridTopic](a, gridTopicRoute(before.Name), nil)
	if err != nil || int(after.Published-before.Published) != published {
		return 0
	}
	return int(after.Unmatched - before.Unmatched)
}

// isWholeEvent reports whether data has the fields that mark an event of either schema.
func isWholeEvent(data string) bool {
	type marks struct{ SpecVersion, EventType, EventTime any }
	batch := make([]marks, 1)
	if json.Unmarshal([]byte(data), &batch[0]) != nil && json.Unmarshal([]byte(data), &batch) != nil {
		return false
	}
	return slices.ContainsFunc(batch, func(e marks) bool { return e.SpecVersion != nil || e.EventType != nil && e.EventTime != nil })
}

func (a *app) oneEvent(t wire.GridTopic, p publishing, rest []string, file string) ([]json.RawMessage, error) {
	data, err := a.jsonContent(rest, file)
	if err != nil {
		return nil, err
	} else if p.kind == "" && isWholeEvent(data) {
		a.remark("Warning: this looks like a whole event, but becomes the data of a new one: use --events FILE to publish it as it is.")
	}
	info, err := get[wire.Info](a, "/info", nil)
	if err != nil {
		return nil, err
	}
	id, kind := cmp.Or(p.id, uuid.NewString()), cmp.Or(p.kind, "Peeklock.Test")
	event := map[string]any{"specversion": "1.0", "id": id, "type": kind, "time": info.Now, "source": cmp.Or(p.source, "/peeklock")}
	if t.InputSchema == "EventGridSchema" {
		if p.source != "" {
			return nil, fmt.Errorf("only a CloudEvent has a source, and %s takes %s: leave out --source", t.Name, t.InputSchema)
		}
		event = map[string]any{"id": id, "eventType": kind, "eventTime": info.Now, "subject": "test", "dataVersion": "1"}
	}
	if p.subject != "" {
		event["subject"] = p.subject
	}
	if data != "" {
		event["data"] = json.RawMessage(data)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // so that the data arrives as it was written
	err = encoder.Encode(event)
	return []json.RawMessage{text.Bytes()}, err
}

func (a *app) eventsIn(file string) (events []json.RawMessage, err error) {
	source, err := a.open(file)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	text, err := io.ReadAll(io.LimitReader(source, maxInput+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxInput {
		return nil, fmt.Errorf("%s is larger than any batch can be: publish it in parts", file)
	}
	for decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s is not JSON after %s (%w), and nothing was published", file, Quantity(len(events), "event"), err)
		}
		var array []json.RawMessage
		if json.Unmarshal(value, &array) != nil || array == nil {
			array = []json.RawMessage{value}
		}
		events = append(events, array...)
	}
}

const (
	undeliveredPart = "/events"
	gridDeadPart    = "/deadletters"
	gridPage        = 250
)

// eachGridEvent goes through a subscription's events, up to a limit unless that is zero.
func (a *app) eachGridEvent(route string, limit int, visit func(wire.GridEvent)) error {
	if limit < 0 {
		return errNegativeLimit
	}
	for from, seen := int64(0), 0; ; {
		page, err := get[wire.GridEvents](a, route, params("from", from, "limit", min(gridPage, nextPage(limit, seen))))
		for _, e := range page.Events {
			visit(e)
		}
		if from, seen = page.Next, seen+len(page.Events); err != nil || from == 0 {
			return err
		} else if seen == limit {
			a.remark("Stopped at %d. There are more: use --limit 0 for all.", seen)
			return nil
		}
		a.progress("Read %d", seen)
	}
}

// listGridEvents makes a command whose table ends in a column of its own.
func (a *app) listGridEvents(use, short, part, none, title string, last func(wire.GridEvent) any) *cobra.Command {
	var limit int
	cmd := a.onGridSubscription(use, short, "", func(s subscribed, rest []string) error {
		if len(rest) > 0 {
			return a.showGridEvent(s, part, rest[0])
		}
		var (
			events  []wire.GridEvent
			printed error
		)
		err := a.eachGridEvent(s.route()+part, limit, func(e wire.GridEvent) {
			if a.json {
				printed = cmp.Or(printed, a.printJSON(e))
			} else {
				e.Event = nil // a long list is held whole
				events = append(events, e)
			}
		})
		if err = cmp.Or(err, printed); err != nil {
			return err
		}
		return table(a, events, none, "SEQ,PUBLISHED,ID,TYPE,SUBJECT,ATTEMPTS,LAST OUTCOME,"+title, func(e wire.GridEvent) []any {
			outcome := ""
			if n := len(e.Attempts); n > 0 {
				outcome = outcomeOf(e.Attempts[n-1])
			}
			return []any{e.SequenceNumber, e.PublishTime, cut(e.ID), cut(e.Type), cut(e.Subject), e.Deliveries, outcome, last(e)}
		})
	})
	cmd.Flags().IntVar(&limit, "limit", shownMessages, "list at most `N`; 0 for all")
	return cmd
}

func outcomeOf(attempt wire.GridAttempt) string {
	if attempt.Status == 0 {
		return attempt.Outcome
	}
	return fmt.Sprint(attempt.Status, " ", attempt.Outcome)
}

func (a *app) gridEvent(sub subscribed, part string, number int64) (_ wire.GridEvent, found bool, _ error) {
	page, err := get[wire.GridEvents](a, sub.route()+part, params("from", number, "limit", 1))
	if err != nil || len(page.Events) == 0 {
		return wire.GridEvent{}, false, err
	}
	return page.Events[0], page.Events[0].SequenceNumber == number, nil
}

// noGridEvent says where the event is, if it is in the subscription's other list.
func (a *app) noGridEvent(sub subscribed, part string, number int64) error {
	noun, other, there := "undelivered event", gridDeadPart, "it is a dead letter, which peeklock grid dlq show"
	if part == gridDeadPart {
		noun, other, there = "dead letter", undeliveredPart, "it is still to be delivered, which peeklock grid events"
	}
	advice := "list them to see what there is"
	if _, found, _ := a.gridEvent(sub, other, number); found { // if that fails, the plain advice holds
		advice = fmt.Sprintf("%s %s %d shows", there, sub, number)
	}
	return fmt.Errorf("%s has no %s %d: %s", sub, noun, number, advice)
}

func (a *app) showGridEvent(sub subscribed, part, sequence string) error {
	number, err := sequenceNumber(sequence)
	if err != nil {
		return err
	}
	e, found, err := a.gridEvent(sub, part, number)
	if err != nil {
		return err
	} else if !found {
		return a.noGridEvent(sub, part, number)
	}
	return a.show(e, func(s *sheet) {
		s.field("sequence number", e.SequenceNumber)
		s.field("id", e.ID)
		s.field("type", e.Type)
		s.field("subject", e.Subject)
		s.field("published", e.PublishTime)
		s.field("attempts", e.Deliveries)
		s.field("next attempt", e.NextAttempt)
		s.field("reason", e.Reason)
		if e.Written {
			s.field("written", "to its dead-letter destination")
		}
		if len(e.Attempts) > 0 {
			s.row("")
			s.heading("ATTEMPT,OUTCOME,DETAIL")
		}
		for _, attempt := range e.Attempts {
			s.row(attempt.At, outcomeOf(attempt), attempt.Detail)
		}
		s.document(e.Event)
	})
}

func (a *app) gridEvents() *cobra.Command {
	return a.listGridEvents("events GRIDTOPIC GRIDSUB [SEQUENCE]", "List the events that are not yet delivered, or show one with its attempts",
		undeliveredPart, "No undelivered events.", "NEXT ATTEMPT", func(e wire.GridEvent) any { return e.NextAttempt })
}

func (a *app) gridDeadLetters() *cobra.Command {
	return group("dlq", "Look into dead letters, and replay or discard them",
		a.listGridEvents("list GRIDTOPIC GRIDSUB", "List a subscription's dead letters", gridDeadPart, "No dead letters.", "REASON", func(e wire.GridEvent) any { return e.Reason }),
		a.onGridSubscription("show GRIDTOPIC GRIDSUB SEQUENCE", "Show a dead letter with every attempt", "", func(s subscribed, rest []string) error {
			return a.showGridEvent(s, gridDeadPart, rest[0])
		}),
		a.triageGrid("replay", "Replayed", "Deliver dead letters again, to this subscription alone"),
		a.destructive(a.triageGrid("discard", "Discarded", "Delete dead letters")))
}

func (a *app) triageGrid(verb, past, short string) *cobra.Command {
	var all bool
	example := fmt.Sprintf("peeklock grid dlq %s orders billing 17 18\npeeklock grid dlq %[1]s orders billing --all", verb)
	cmd := a.onGridSubscription(verb+" GRIDTOPIC GRIDSUB [SEQUENCE...]", short, example, func(s subscribed, rest []string) (err error) {
		if all == (len(rest) > 0) {
			return errors.New("say which dead letters: give their sequence numbers, or else --all")
		}
		choices := []wire.GridChoice{{All: all}}
		for _, text := range rest {
			number, err := sequenceNumber(text)
			if err != nil {
				return err
			}
			choices[0].SequenceNumbers = append(choices[0].SequenceNumbers, number)
		}
		if verb == "discard" && !a.yes {
			if choices, err = a.confirmDiscard(s, choices[0]); err != nil {
				return err
			}
		}
		var total wire.GridCount
		for _, choice := range choices {
			done, err := call[wire.GridCount](a, http.MethodPost, s.route()+gridDeadPart+"/"+verb, nil, choice)
			if total.Events += done.Events; err != nil && total.Events > 0 {
				return fmt.Errorf("stopped after %s: %w", Quantity(total.Events, "dead letter"), err)
			} else if err != nil {
				return err
			}
		}
		return a.say(total, "%s %s of %s.", past, Quantity(total.Events, "dead letter"), s)
	})
	cmd.Flags().BoolVar(&all, "all", false, verb+" all that are there now")
	return cmd
}

// confirmDiscard turns "all" into numbers, so that events that die while the user thinks are spared.
func (a *app) confirmDiscard(s subscribed, choice wire.GridChoice) (parts []wire.GridChoice, err error) {
	if !choice.All {
		return []wire.GridChoice{choice}, a.confirm("discard %s of %s", Quantity(len(choice.SequenceNumbers), "dead letter"), s)
	}
	var numbers []int64
	if err := a.eachGridEvent(s.route()+gridDeadPart, 0, func(e wire.GridEvent) { numbers = append(numbers, e.SequenceNumber) }); err != nil || len(numbers) == 0 {
		return nil, err
	}
	for part := range slices.Chunk(numbers, pageSize) {
		parts = append(parts, wire.GridChoice{SequenceNumbers: part})
	}
	return parts, a.confirm("discard %s of %s", Quantity(len(numbers), "dead letter"), s)
}

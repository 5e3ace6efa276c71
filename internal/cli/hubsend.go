package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) sendToHub() *cobra.Command {
	var (
		fields messageFlags
		to     wire.HubSending
		file   string
		lines  bool
	)
	cmd := a.onEventHub("send EVENTHUB [BODY]", "Send an event, or many from JSON lines",
		"peeklock eventhub send clicks '{\"page\": 7}' --partition-key user-1\npeeklock eventhub send clicks --jsonl < events.jsonl",
		func(h wire.EventHub, rest []string) error {
			m, err := fields.message()
			switch {
			case err != nil:
			case len(rest) > 0 && (lines || a.given("file")):
				err = errors.New("a body was given twice: leave out the argument, or --file and --jsonl")
			case lines && (!isZero(m) || !isZero(to)):
				err = errors.New("with --jsonl each line has its own fields: put them there, and leave out the flags")
			case to.Partition != "" && to.PartitionKey != "":
				err = errors.New("a key chooses the partition: leave out --partition or --partition-key")
			case lines:
				return a.sendEventLines(h.Name, file)
			case len(rest) > 0:
				setBody(&m, []byte(rest[0]))
			default:
				err = a.readBody(&m, file)
			}
			if err != nil {
				return err
			}
			to.Events = []wire.HubEvent{{
				Body: m.Body, BodyBase64: m.BodyBase64, MessageID: m.MessageID, CorrelationID: m.CorrelationID, ContentType: m.ContentType, Properties: m.Properties,
			}}
			switch sent, err := a.postEvents(h.Name, to); {
			case changedNothing(err):
				return err
			case err != nil:
				return fmt.Errorf("%w\nThe event may have been stored all the same", err)
			default:
				return a.say(sent, "Sent event %d to partition %s of %s.", sent.FirstSequenceNumber, sent.Partition, h.Name)
			}
		})
	flags := cmd.Flags()
	flags.StringVar(&to.Partition, "partition", "", "send to the partition with this `ID`")
	flags.StringVar(&to.PartitionKey, "partition-key", "", "send to the partition that this `KEY` belongs to")
	flags.StringVar(&fields.MessageID, "message-id", "", "the event's `ID`")
	flags.StringVar(&fields.CorrelationID, "correlation-id", "", "its correlation `ID`")
	flags.StringVar(&fields.ContentType, "content-type", "", "its body's media `TYPE`")
	flags.StringArrayVar(&fields.properties, "property", nil, "send the property `NAME=TEXT`, or NAME:=JSON for another type; repeatable")
	flags.StringVar(&file, "file", "-", "read the body, or the lines, from `FILE`; - is standard input")
	flags.BoolVar(&lines, "jsonl", false, "read one event in JSON from each line, as read --json writes them")
	return cmd
}

func (a *app) postEvents(hub string, batch wire.HubSending) (wire.HubSent, error) {
	return call[wire.HubSent](a, http.MethodPost, "/eventhub/events", params("hub", hub), batch)
}

// eventSender sends in order and stops at the first failure, so that what was sent is always
// the lines before one number. A batch is neighbouring lines that go to the same place.
type eventSender struct {
	*app
	hub               string
	batch             wire.HubSending
	first, last, size int // the batch's lines, and their bytes
	sent              int
}

func (a *app) sendEventLines(hub, file string) error {
	source, err := a.open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	s, reader := &eventSender{app: a, hub: hub}, bufio.NewReaderSize(source, batchBytes)
	for number, end := 1, false; !end; number++ {
		line, err := readLine(reader)
		if end = errors.Is(err, io.EOF); err != nil && !end {
			return s.stop(number, err)
		} else if err := s.add(number, line); err != nil {
			return err
		}
		if ahead, _ := reader.Peek(reader.Buffered()); !bytes.ContainsRune(ahead, '\n') { // the next may be long in coming
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	if a.json {
		return nil
	}
	return a.say(nil, "Sent %s to %s.", Quantity(s.sent, "event"), hub)
}

func (s *eventSender) add(number int, line []byte) error {
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return nil
	}
	e, err := parseEventLine(line)
	if err != nil {
		return s.stop(number, err)
	} else if e.PartitionKey != "" { // the partition is where another hub put it
		e.Partition = ""
	}
	if e.Partition != s.batch.Partition || e.PartitionKey != s.batch.PartitionKey || len(s.batch.Events) == batchMessages || s.size+len(line) > batchBytes {
		if err := s.flush(); err != nil {
			return err
		}
	}
	s.batch = wire.HubSending{Partition: e.Partition, PartitionKey: e.PartitionKey, Events: append(s.batch.Events, e.HubEvent)}
	s.first, s.last, s.size = cmp.Or(s.first, number), number, s.size+len(line)
	return nil
}

func parseEventLine(line []byte) (e placedEvent, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&e); {
	case !utf8.Valid(line):
		return e, errors.New("it is not UTF-8: put binary content in bodyBase64")
	case err != nil:
		return e, fmt.Errorf(`%w: write an event as {"body": "text", "partitionKey": "k", "properties": {"a": 1}}`, err)
	case line[0] != '{' || decoder.InputOffset() < int64(len(line)):
		return e, errors.New("write exactly one JSON object on a line")
	case e.Truncated || e.Undecodable != "":
		return e, errors.New("it does not hold the body that was sent: leave it out")
	}
	return e, nil
}

func (s *eventSender) flush() error {
	if len(s.batch.Events) == 0 {
		return nil
	}
	receipt, err := s.postEvents(s.hub, s.batch)
	if changedNothing(err) {
		return s.failure(s.first, s.last, err)
	} else if err != nil {
		return fmt.Errorf("%w\nSent: the %s before line %d. Perhaps sent, all or none: lines %[3]d to %d. Not sent: the rest", err, Quantity(s.sent, "event"), s.first, s.last)
	}
	first, last := s.first, s.last
	*s = eventSender{app: s.app, hub: s.hub, sent: s.sent + len(s.batch.Events)}
	if s.progress("Sent %d", s.sent); !s.json {
		return nil
	}
	err = s.printJSON(struct {
		FirstLine int `json:"firstLine"`
		LastLine  int `json:"lastLine"`
		wire.HubSent
	}{first, last, receipt})
	if err != nil {
		return s.failure(last+1, last+1, err)
	}
	return nil
}

// stop sends what comes before a bad line.
func (s *eventSender) stop(number int, cause error) error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.failure(number, number, cause)
}

func (s *eventSender) failure(first, last int, err error) error {
	where := fmt.Sprint("line ", first)
	if last > first {
		where = fmt.Sprintf("lines %d to %d", first, last)
	}
	if s.sent == 0 {
		return fmt.Errorf("%s: %w\nNothing was sent", where, err)
	}
	return fmt.Errorf("%s: %w\nSent: the %s before line %d. Not sent: the rest, which tail -n +%[4]d gives", where, err, Quantity(s.sent, "event"), first)
}

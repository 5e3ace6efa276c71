package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/client"
	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) send() *cobra.Command {
	var (
		fields   messageFlags
		file, at string
		lines    bool
	)
	cmd := a.command("send ENTITY [BODY]", "Send a message, or many from JSON lines",
		"peeklock send orders '{\"id\": 7}' --subject created --property amount:=12\npeeklock send orders --file invoice.pdf --at 3d\npeeklock send orders --jsonl < messages.jsonl",
		func(args []string) error {
			m, err := fields.message()
			switch err = cmp.Or(err, a.refuseEmpty("file", "at", "ttl")); {
			case err != nil:
				return err
			case len(args) > 1 && (lines || a.given("file")):
				return errors.New("a body was given twice: leave out the argument, or --file and --jsonl")
			case lines && (!isZero(m) || at != ""):
				return errors.New("with --jsonl each line has its own fields: put them there, and leave out the flags")
			}
			_, path, err := a.findMessages(args[0])
			if err != nil {
				return err
			} else if lines {
				return a.sendLines(path, file)
			}
			if len(args) > 1 {
				setBody(&m, []byte(args[1]))
			} else if err := a.readBody(&m, file); err != nil {
				return err
			}
			if m.ScheduledAt, err = a.parseTime("at", at, +1); err != nil {
				return err
			}
			return a.sendOne(path, m)
		})
	flags := cmd.Flags()
	fields.add(flags, "", "send")
	flags.StringVar(&fields.PartitionKey, "partition-key", "", "the partition `KEY`")
	flags.StringVar(&fields.TimeToLive, "ttl", "", "it expires after this `DURATION`")
	flags.StringVar(&at, "at", "", "schedule it for a `TIME` (RFC 3339), or a duration from now")
	flags.StringVar(&file, "file", "-", "read the body, or the lines, from `FILE`; - is standard input")
	flags.BoolVar(&lines, "jsonl", false, "read one message in JSON from each line, as dlq export writes them")
	return cmd
}

// parseTime reads a time, or a duration before (-1) or after (+1) the broker's now.
func (a *app) parseTime(flag, text string, direction time.Duration) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil || text == "" {
		return t, nil
	}
	d, err := wire.ParseDuration(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("--%s is %.60q: write a time such as 2030-01-31T09:00:00Z, or a duration such as 90m or 3d", flag, text)
	}
	info, err := get[wire.Info](a, "/info", nil)
	return info.Now.Add(direction * d), err
}

func (a *app) post(path string, messages []wire.Message) ([]wire.Receipt, error) {
	sent, err := call[wire.Sent](a, http.MethodPost, "/messages", params("path", path), wire.Sending{Messages: messages})
	if refusal, ok := errors.AsType[*client.Refusal](err); ok { // a line's number says more
		refusal.Why = strings.TrimPrefix(refusal.Why, "message 1 of 1: ")
	} else if err == nil && len(sent.Receipts) != len(messages) {
		err = fmt.Errorf("the server confirmed %d of %d messages", len(sent.Receipts), len(messages))
	}
	return sent.Receipts, err
}

// changedNothing tells a failed request from one whose outcome is unknown.
func changedNothing(err error) bool {
	return client.Status(err)/100 == 4 || errors.Is(err, client.ErrUnreachable)
}

func (a *app) sendOne(path string, m wire.Message) error {
	switch receipts, err := a.post(path, []wire.Message{m}); {
	case changedNothing(err):
		return err
	case err != nil:
		return fmt.Errorf("%w\nThe message may have been stored all the same", err)
	case receipts[0].Duplicate:
		return a.say(receipts[0], "%s dropped the message as a duplicate of an earlier one with its id.", path)
	default:
		return a.say(receipts[0], "Sent message %d to %s.", receipts[0].SequenceNumber, path)
	}
}

// messageSender has the parts of a [batcher] for a queue or topic.
type messageSender struct {
	lineSender
	path       string
	duplicates int
}

func (a *app) sendLines(path, file string) error {
	s := &messageSender{lineSender: lineSender{app: a, noun: "message"}, path: path}
	if err := sendBatches(&s.lineSender, file, batcher[wire.Message]{s.parse, s.together, s.send}); err != nil || a.json {
		return err
	} else if s.duplicates > 0 {
		return a.say(nil, "Sent %s to %s, which dropped %d of them as duplicates.", Quantity(s.sent, s.noun), path, s.duplicates)
	}
	return a.say(nil, "Sent %s to %s.", Quantity(s.sent, s.noun), path)
}

func (*messageSender) parse(line []byte) (wire.Message, error) {
	var m wire.Stored // so that what peek and export print can be sent, while a misspelt field cannot
	switch err := decodeLine(line, &m, `write a message as {"body": "text", "properties": {"a": 1}}`); {
	case err != nil:
		return m.Message, err
	case m.Truncated:
		return m.Message, errors.New("its body was cut short: take it from peek --json or dlq export")
	case m.Undecodable != "":
		return m.Message, errors.New("it holds the raw bytes of a message that cannot be decoded: leave it out")
	}
	m.Properties = ownProperties(m)
	return m.Message, nil
}

func (*messageSender) together(_, _ wire.Message) bool { return true }

// send halves a batch that is refused, until it has found the line at fault.
func (s *messageSender) send(messages []wire.Message, numbers []int) error {
	first, last := numbers[0], numbers[len(numbers)-1]
	receipts, err := s.post(s.path, messages)
	switch half := len(messages) / 2; {
	case client.Status(err)/100 == 4 && half > 0:
		if err := s.send(messages[:half], numbers[:half]); err != nil {
			return err
		}
		return s.send(messages[half:], numbers[half:])
	case changedNothing(err):
		return s.failure(first, first, err)
	case err != nil:
		return s.doubt(first, last, err)
	}
	for i, receipt := range receipts {
		if s.sent++; receipt.Duplicate {
			s.duplicates++
		}
		if s.json {
			err = cmp.Or(err, s.printJSON(struct {
				Line int `json:"line"`
				wire.Receipt
			}{numbers[i], receipt}))
		}
	}
	s.progress("Sent %d", s.sent)
	if err != nil {
		return s.failure(last+1, last+1, err)
	}
	return nil
}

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
	"strings"
	"time"
	"unicode/utf8"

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

// A batch ends at this many messages, or when the buffer holds no further line.
const (
	batchMessages = 500
	batchBytes    = 256 << 10
)

// lineSender sends in order and stops at the first failure, so that what was
// sent is always the lines before one number.
type lineSender struct {
	*app
	path             string
	messages         []wire.Message
	numbers          []int // of their lines
	sent, duplicates int
}

func (a *app) sendLines(path, file string) error {
	source, err := a.open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	s, reader := &lineSender{app: a, path: path}, bufio.NewReaderSize(source, batchBytes)
	for number, end := 1, false; !end; number++ {
		line, err := readLine(reader)
		if end = errors.Is(err, io.EOF); end || err == nil {
			err = s.add(number, line)
		}
		ahead, _ := reader.Peek(reader.Buffered()) // what is buffered can be had
		if err != nil || len(s.messages) == batchMessages || !bytes.ContainsRune(ahead, '\n') {
			if err := s.flush(s.messages, s.numbers); err != nil {
				return err
			}
			s.messages, s.numbers = nil, nil
		}
		if err != nil {
			return s.failure(number, err)
		}
	}
	if a.json {
		return nil
	} else if s.duplicates > 0 {
		return a.say(nil, "Sent %s to %s, which dropped %d of them as duplicates.", Quantity(s.sent, "message"), path, s.duplicates)
	}
	return a.say(nil, "Sent %s to %s.", Quantity(s.sent, "message"), path)
}

func readLine(reader *bufio.Reader) (line []byte, err error) {
	for len(line) <= maxInput {
		part, err := reader.ReadSlice('\n')
		if line = append(line, part...); !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
	return nil, errors.New("it is longer than any message can be")
}

func (s *lineSender) add(number int, line []byte) error {
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return nil
	}
	var m wire.Stored // so that what peek and export print can be sent, while a misspelt field cannot
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&m); {
	case !utf8.Valid(line):
		return errors.New("it is not UTF-8: put binary content in bodyBase64")
	case err != nil:
		return fmt.Errorf(`%w: write a message as {"body": "text", "properties": {"a": 1}}`, err)
	case line[0] != '{' || decoder.InputOffset() < int64(len(line)):
		return errors.New("write exactly one JSON object on a line")
	case m.Truncated:
		return errors.New("its body was cut short: take it from peek --json or dlq export")
	case m.Undecodable != "":
		return errors.New("it holds the raw bytes of a message that cannot be decoded: leave it out")
	}
	m.Properties = ownProperties(m)
	s.messages, s.numbers = append(s.messages, m.Message), append(s.numbers, number)
	return nil
}

// flush halves a batch that is refused, until it has found the line at fault.
func (s *lineSender) flush(messages []wire.Message, numbers []int) error {
	if len(messages) == 0 {
		return nil
	}
	receipts, err := s.post(s.path, messages)
	switch half := len(messages) / 2; {
	case client.Status(err)/100 == 4 && half > 0:
		if err := s.flush(messages[:half], numbers[:half]); err != nil {
			return err
		}
		return s.flush(messages[half:], numbers[half:])
	case changedNothing(err):
		return s.failure(numbers[0], err)
	case err != nil:
		return fmt.Errorf("%w\nSent: the %s before line %d. Perhaps sent, all or none: lines %[3]d to %d. Not sent: the rest",
			err, Quantity(s.sent, "message"), numbers[0], numbers[len(numbers)-1])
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
		return s.failure(numbers[len(numbers)-1]+1, err)
	}
	return nil
}

func (s *lineSender) failure(number int, err error) error {
	if s.sent == 0 {
		return fmt.Errorf("line %d: %w\nNothing was sent", number, err)
	}
	return fmt.Errorf("line %d: %w\nSent: the %s before line %[1]d. Not sent: the rest, which tail -n +%[1]d gives", number, err, Quantity(s.sent, "message"))
}

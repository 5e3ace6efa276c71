package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// A batch ends at this many lines or bytes, or when the buffer holds no further line.
const (
	batchLines = 500
	batchBytes = 256 << 10
)

// batcher is what differs between sending lines to an entity and to a hub.
type batcher[T any] struct {
	parse    func(line []byte) (T, error)
	together func(a, b T) bool                    // whether they may share a batch
	send     func(batch []T, numbers []int) error // with the numbers of their lines
}

// lineSender counts what was sent, and words the errors that say so.
type lineSender struct {
	*app
	noun string
	sent int
}

// sendBatches sends in order and stops at the first failure, so that what was
// sent is always the lines before one number.
func sendBatches[T any](s *lineSender, file string, to batcher[T]) error {
	source, err := s.open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	var (
		reader  = bufio.NewReaderSize(source, batchBytes)
		batch   []T
		numbers []int
		size    int
	)
	flush := func() (err error) {
		if len(batch) > 0 {
			err = to.send(batch, numbers)
		}
		batch, numbers, size = nil, nil, 0
		return err
	}
	for number, end := 1, false; !end; number++ {
		line, bad := readLine(reader)
		if end = errors.Is(bad, io.EOF); end {
			bad = nil
		}
		var item T
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); bad == nil && len(line) > 0 {
			item, bad = to.parse(line)
		}
		if bad != nil || len(line) > 0 && len(batch) > 0 && (!to.together(batch[0], item) || size+len(line) > batchBytes) {
			if err := flush(); err != nil {
				return err
			}
		}
		if bad != nil {
			return s.failure(number, number, bad)
		} else if len(line) > 0 {
			batch, numbers, size = append(batch, item), append(numbers, number), size+len(line)
		}
		ahead, _ := reader.Peek(reader.Buffered())                        // what is buffered can be had
		if len(batch) == batchLines || !bytes.ContainsRune(ahead, '\n') { // the next may be long in coming
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return nil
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

// decodeLine refuses unknown fields. advice says how a line is written.
func decodeLine(line []byte, into any, advice string) error {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok { // its text names Go's types
		field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
		if field == "body" {
			advice = `put JSON in a string, as in {"body": "{\"n\": 1}"}`
		}
		if err = fmt.Errorf("%.60q cannot be a JSON %.40s", field, wrong.Value); line[0] != '{' {
			err = fmt.Errorf("it is a JSON %.40s", wrong.Value)
		}
	}
	switch {
	case !utf8.Valid(line):
		return errors.New("it is not UTF-8: put binary content in bodyBase64")
	case err != nil:
		return fmt.Errorf("%w: %s", err, advice)
	case line[0] != '{' || decoder.InputOffset() < int64(len(line)):
		return errors.New("write exactly one JSON object on a line")
	}
	return nil
}

// failure is the error for lines that were not sent.
func (s *lineSender) failure(first, last int, err error) error {
	where := fmt.Sprint("line ", first)
	if last > first {
		where = fmt.Sprintf("lines %d to %d", first, last)
	}
	if s.sent == 0 {
		return fmt.Errorf("%s: %w\nNothing was sent", where, err)
	}
	return fmt.Errorf("%s: %w\nSent: the %s before line %d. Not sent: the rest, which tail -n +%[4]d gives", where, err, Quantity(s.sent, s.noun), first)
}

// doubt is the error for lines whose answer was lost.
func (s *lineSender) doubt(first, last int, err error) error {
	return fmt.Errorf("%w\nSent: the %s before line %d. Perhaps sent, all or none: lines %[3]d to %d. Not sent: the rest", err, Quantity(s.sent, s.noun), first, last)
}

package marshal

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/eventlog"
)

func encodedSamples(t testing.TB) (all [][]byte) {
	for _, cmd := range commands {
		all = append(all, must(AppendCommand(nil, samples(t, reflect.TypeOf(cmd).Elem())[2].(command.Command))))
	}
	return append(all, must(AppendReply(nil, filled[command.Reply](t))), must(AppendReply(nil, &command.Reply{Err: wrappedFieldError()})))
}

// FuzzRead checks that whatever can be read can also be sent on.
func FuzzRead(f *testing.F) {
	for _, b := range encodedSamples(f) {
		f.Add(b)
	}
	f.Fuzz(func(_ *testing.T, b []byte) {
		if cmd, err := ReadCommand(b); err == nil {
			crossCommand(cmd)
		}
		if r, err := ReadReply(b); err == nil {
			crossReply(r)
		}
	})
}

func TestWhatIsCutShortOrTooLongIsRefused(t *testing.T) {
	for _, whole := range encodedSamples(t) {
		longer := slices.Concat(whole, []byte{0})
		for n := range len(longer) + 1 {
			_, commandErr := ReadCommand(longer[:n])
			_, replyErr := ReadReply(longer[:n])
			if read := commandErr == nil || replyErr == nil; read != (n == len(whole)) {
				t.Fatalf("%d bytes of %d: %v, %v", n, len(whole), commandErr, replyErr)
			}
		}
	}
}

func TestSmallInputCannotClaimMuchMemory(t *testing.T) {
	const n = 1 << 20
	type findings struct{ Reports []byte }
	for count, want := range map[uint64]error{n: errTooLarge, 1 << 60: errMalformed} {
		list := append(protowire.AppendVarint(nil, count), make([]byte, n)...)
		if _, err := ReadReply(encode(nil, struct{ Findings findings }{findings{list}})); !errors.Is(err, want) {
			t.Errorf("%d reports: got %v, want %v", count, err, want)
		}
	}
}

func TestAPropertyThatNoMessageCanHoldIsRefusedByName(t *testing.T) {
	loop := map[string]any{}
	loop["again"] = loop
	for _, v := range []any{loop, make(chan int)} {
		s := command.Settlement{Settlement: broker.Settlement{Properties: map[string]any{"odd": v}}}
		_, err := AppendCommand(nil, &command.Settle{Settlements: []command.Settlement{s}})
		if !errors.Is(err, broker.ErrInvalidArgument) || !strings.Contains(err.Error(), "odd") {
			t.Errorf("%T: got %v", v, err)
		}
	}
}

func TestWhatIsNoCommandIsRefused(t *testing.T) {
	for _, cmd := range []command.Command{nil, (*command.Send)(nil), command.Send{}, &command.PlacedState{}} {
		if _, err := AppendCommand(nil, cmd); !errors.Is(err, ErrUnknownCommand) {
			t.Errorf("%T: got %v", cmd, err)
		}
	}
}

func TestABatchIsCheckedOnArrival(t *testing.T) {
	event := codec.AppendBinary(codec.AppendDescriptor(nil, codec.SectionData), []byte("event"))
	good := must(eventlog.NewBatch("key", event))
	read := func(record []byte) (command.Command, error) {
		return ReadCommand(encode(protowire.AppendString(nil, "Append"), struct{ Batches []batch }{[]batch{{good.Partition, "key", record}}}))
	}
	_, record := good.Record()
	for n := range record {
		if _, err := read(record[:n]); !errors.Is(err, broker.ErrInvalidArgument) {
			t.Errorf("%d bytes: got %v", n, err)
		}
	}
	placed := append([]byte{9}, record[1:]...)
	if got := must(read(placed)).(*command.Append).Batches[0]; !reflect.DeepEqual(got, good) {
		t.Errorf("got %+v, want %+v", got, good)
	}
}

func TestBodiesAreNotCopied(t *testing.T) {
	sent := must(AppendCommand(nil, filled[command.Send](t)))
	appended := must(AppendCommand(nil, filled[command.Append](t)))
	delivered := must(AppendReply(nil, filled[command.Reply](t)))
	_, record := must(ReadCommand(appended)).(*command.Append).Batches[0].Record()
	bodies := [][]byte{
		must(ReadCommand(sent)).(*command.Send).Envelopes[0].Data, record, broker.LuggageOf(&must(ReadReply(delivered)).Deliveries[0]).Body,
	}
	clear(sent)
	clear(appended)
	clear(delivered)
	for i, body := range bodies {
		if len(body) == 0 || cap(body) != len(body) || !bytes.Equal(body, make([]byte, len(body))) {
			t.Errorf("body %d is a copy, or has room that is not its own: %v", i, body)
		}
	}
}

package marshal

import (
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/payload"
)

var update = flag.Bool("update", false, "write testdata/names.txt again")

func encode[T any](dst []byte, v T) []byte {
	return must(coderOf(reflect.TypeFor[T]()).write(dst, reflect.ValueOf(&v).Elem()))
}

func TestANewerReleaseIsUnderstood(t *testing.T) {
	type newerFailure struct {
		Is     []string
		Code   int
		Failed bool
		Text   string
	}
	type newerReply struct {
		Novelty map[string]broker.Stats
		Count   int
		Err     newerFailure
	}
	r := must(ReadReply(encode(nil, newerReply{
		map[string]broker.Stats{"a": {Transfers: 1}}, 3, newerFailure{[]string{"broker.ErrNovel", "broker.ErrClosed"}, 7, true, "novel"},
	})))
	if r.Count != 3 || !errors.Is(r.Err, broker.ErrClosed) || r.Err.Error() != "novel" {
		t.Errorf("got %+v", r)
	}

	_, err := ReadCommand(encode(protowire.AppendString(nil, "Teleport"), command.Stats{}))
	if !errors.Is(err, ErrUnknownCommand) || !strings.Contains(err.Error(), "Teleport") {
		t.Errorf("got %v", err)
	}
}

// describe adds a line for each field that crosses, and returns a type's shape.
func describe(t *testing.T, typ reflect.Type, lines map[string]bool) string {
	if _, special := specialCoder(typ); special {
		return typ.String()
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return describe(t, typ.Elem(), lines)
	case reflect.Slice:
		return "[]" + describe(t, typ.Elem(), lines)
	case reflect.Array:
		return fmt.Sprintf("[%d]%s", typ.Len(), describe(t, typ.Elem(), lines))
	case reflect.Map:
		return fmt.Sprintf("map[%s]%s", describe(t, typ.Key(), lines), describe(t, typ.Elem(), lines))
	case reflect.Struct:
		names := map[protowire.Number]string{}
		for _, f := range fieldsOf(typ) {
			if other, taken := names[f.number]; taken {
				t.Errorf("%s: %s and %s have the same tag: rename the newer", typ, f.name, other)
			}
			names[f.number] = f.name
			lines[fmt.Sprintf("%s.%s %s", typ, f.name, describe(t, typ.Field(f.index).Type, lines))] = true
		}
		return typ.String()
	}
	return typ.Kind().String()
}

// Names are the format. One that is added needs no entry until it is released.
func TestNoNameThatCrossesHasChanged(t *testing.T) {
	lines := map[string]bool{}
	for _, k := range kinds {
		lines[describe(t, k.typ, lines)] = true
	}
	for _, v := range []any{command.Reply{}, failure{}, delivery{}, batch{}, blob{}} {
		describe(t, reflect.TypeOf(v), lines)
	}
	for _, s := range sentinels {
		lines[s.name] = true
	}
	const path = "testdata/names.txt"
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(lines)), "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for line := range strings.Lines(string(must(os.ReadFile(path)))) {
		if line = strings.TrimSpace(line); !lines[line] {
			t.Errorf("%q is gone, and a node of the last release may send it: keep it, or if no release had it, run this test with -update", line)
		}
	}
}

func TestTheEncodingIsFixed(t *testing.T) {
	const want = "0453656e64ac808080008a9c86870da280808000019c80808000f2c5abf006026869b8b5d1fc0b03a8f8a3ed0201829cff9005020202"
	cmd := &command.Send{Envelopes: []payload.Envelope{{Data: []byte("hi"), Size: -2, HasSession: true, ScheduledAt: time.Unix(1, 2)}}}
	if got := hex.EncodeToString(must(AppendCommand(nil, cmd))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

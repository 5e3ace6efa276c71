package marshal

import (
	"errors"
	"fmt"
	"go/ast"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

func TestEverySentinelIsListed(t *testing.T) {
	listed := map[string]bool{}
	for _, s := range sentinels {
		listed[s.name] = true
	}
	for _, dir := range []string{"../../broker", "../command", "../journal", "../eventlog", "../storage"} {
		for _, spec := range declared(t, dir) {
			var names []*ast.Ident
			switch spec := spec.(type) {
			case *ast.ValueSpec:
				names = spec.Names
			case *ast.TypeSpec:
				if name := spec.Name.Name; ast.IsExported(name) && strings.HasSuffix(name, "Error") && name != "FieldError" {
					t.Errorf("errors.As would not find a %s of %s on another node: add it to failure", name, dir)
				}
			}
			for _, name := range names {
				if full := filepath.Base(dir) + "." + name.Name; strings.HasPrefix(name.Name, "Err") && !listed[full] {
					t.Errorf("%s is not in the list of sentinels", full)
				}
			}
		}
	}
}

func TestErrorsKeepTheirTextAndWhatTheyMatch(t *testing.T) {
	errs := []error{errors.New(""), errors.New("canceled"), &broker.FieldError{Field: "SessionID", Problem: "missing"}, wrappedFieldError()}
	for i, s := range sentinels {
		errs = append(errs, s.err, fmt.Errorf("%w: and %w", s.err, sentinels[(i+7)%len(sentinels)].err))
	}
	got := crossReply(crossReply(&command.Reply{Errs: append(errs, nil)})).Errs
	if last := got[len(errs)]; last != nil {
		t.Errorf("nil arrived as %v", last)
	}
	for i, want := range errs {
		if got[i].Error() != want.Error() {
			t.Errorf("%q arrived as %q", want, got[i])
		}
		for _, s := range sentinels {
			if is := errors.Is(want, s.err); errors.Is(got[i], s.err) != is {
				t.Errorf("%q: Is(%s) should be %v", want, s.name, is)
			}
		}
		gotField, _ := errors.AsType[*broker.FieldError](got[i])
		if wantField, _ := errors.AsType[*broker.FieldError](want); !reflect.DeepEqual(gotField, wantField) {
			t.Errorf("%q: got %#v, want %#v", want, gotField, wantField)
		}
	}
}

func TestEveryFieldOfAFieldErrorCrosses(t *testing.T) {
	want := filled[broker.FieldError](t)
	if got := crossReply(&command.Reply{Err: want}).Err; !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

package marshal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/command"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func crossCommand(cmd command.Command) command.Command {
	return must(ReadCommand(must(AppendCommand([]byte("before"), cmd))[len("before"):]))
}

func crossReply(r *command.Reply) *command.Reply {
	return must(ReadReply(must(AppendReply([]byte("before"), r))[len("before"):]))
}

// samples returns pointers to a zero, a hollow and a full value of a type.
func samples(t testing.TB, typ reflect.Type) []any {
	hollow, full := reflect.New(typ), reflect.New(typ)
	(&filler{t: t, hollow: true}).fill(hollow.Elem())
	(&filler{t: t}).fill(full.Elem())
	return []any{reflect.New(typ).Interface(), hollow.Interface(), full.Interface()}
}

func TestEveryFieldOfEveryCommandCrosses(t *testing.T) {
	for name, k := range kinds {
		t.Run(name, func(t *testing.T) {
			for _, want := range samples(t, k.typ) {
				if got := crossCommand(want.(command.Command)); !reflect.DeepEqual(got, want) {
					t.Errorf("got  %+v\nwant %+v", got, want)
				}
			}
		})
	}
}

func TestEveryFieldOfAReplyCrosses(t *testing.T) {
	for _, want := range samples(t, reflect.TypeFor[command.Reply]()) {
		if got := crossReply(want.(*command.Reply)); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

// declared returns the types, variables and constants at the top of a package.
func declared(t *testing.T, dir string) (specs []ast.Spec) {
	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.go"))) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, decl := range must(parser.ParseFile(token.NewFileSet(), path, nil, 0)).Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				specs = append(specs, decl.Specs...)
			}
		}
	}
	if len(specs) == 0 {
		t.Fatalf("%s declares nothing", dir)
	}
	return specs
}

func TestEveryCommandIsListed(t *testing.T) {
	embeds := map[string][]string{}
	for _, spec := range declared(t, "../command") {
		if spec, ok := spec.(*ast.TypeSpec); ok {
			if s, ok := spec.Type.(*ast.StructType); ok {
				for _, f := range s.Fields.List {
					if name, ok := f.Type.(*ast.Ident); ok && f.Names == nil {
						embeds[spec.Name.Name] = append(embeds[spec.Name.Name], name.Name)
					}
				}
			}
		}
	}
	var isCommand func(string) bool
	isCommand = func(name string) bool { return name == "is" || slices.ContainsFunc(embeds[name], isCommand) }
	delete(embeds, "PlacedState") // it embeds a command, but is only a part of Transact

	found := 0
	for name := range embeds {
		if ast.IsExported(name) && isCommand(name) {
			if found++; kinds[name].typ == nil {
				t.Errorf("command.%s is not in the list of commands", name)
			}
		}
	}
	if found != len(commands) {
		t.Errorf("found %d commands in the source, and %d are listed", found, len(commands))
	}
}

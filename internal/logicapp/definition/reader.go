package definition

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/jsonfile"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// maxNesting is of JSON. It leaves room for eight Switches around a deep schema.
const maxNesting = 120

// value is a node with its file, and what is being described there. Without a node it is absent.
type value struct {
	*jsonfile.Node
	file, subject string
}

func (v value) given() bool    { return v.Node != nil }
func (v value) present() bool  { return v.given() && v.Kind != 'n' }
func (v value) isObject() bool { return v.given() && v.Kind == '{' }

func (v value) about(kind, name string) value {
	v.subject = fmt.Sprintf("%s %.90q", kind, name)
	return v
}

func (v value) children() (all []value) {
	if v.given() {
		for _, n := range v.Children {
			all = append(all, value{n, v.file, v.subject})
		}
	}
	return all
}

// list returns an array's elements. A lone value is a list of one, as PowerShell writes it.
func (v value) list() []value {
	if v.present() && v.Kind != '[' {
		return []value{v}
	}
	return v.children()
}

// peek follows keys without checking the others.
func (v value) peek(keys ...string) value {
	for _, key := range keys {
		var found *jsonfile.Node
		for _, child := range v.children() {
			if jsonfile.Fold(child.Key) == jsonfile.Fold(key) {
				found = child.Node
			}
		}
		v.Node = found
	}
	return v
}

// word is a scalar's text without the spaces around it, or "".
func (v value) word() string {
	if !v.present() {
		return ""
	}
	return strings.TrimSpace(v.Text)
}

// or is v, or else other, for the place of a problem.
func (v value) or(other value) value {
	if v.given() {
		return v
	}
	return other
}

// made is a new node in the place of v.
func (v value) made(key string, n jsonfile.Node) value {
	n.Key, n.Line = key, v.Line
	v.Node = &n
	return v
}

func (v value) madeText(key, text string) value {
	return v.made(key, jsonfile.Node{Kind: '"', Text: text})
}

func (v value) madeNumber(key string, n int) value {
	return v.made(key, jsonfile.Node{Kind: '0', Text: strconv.Itoa(n)})
}

// madeObject leaves out the members that are absent.
func (v value) madeObject(key string, members ...value) value {
	n := jsonfile.Node{Kind: '{'}
	for _, m := range members {
		if m.given() {
			n.Children = append(n.Children, m.Node)
		}
	}
	return v.made(key, n)
}

func (v value) renamed(key string) value {
	if v.given() {
		return v.made(key, *v.Node)
	}
	return v
}

// reader notes problems, and goes on to find the others.
type reader struct{ *jsonfile.Report }

func (v value) problem(warning bool) jsonfile.Problem {
	p := jsonfile.Problem{File: v.file, Entity: v.subject, Warning: warning}
	if v.given() {
		p.Line = v.Line
	}
	return p
}

func (r reader) fail(at value, format string, args ...any) { r.Add(at.problem(false), format, args...) }
func (r reader) warn(at value, format string, args ...any) { r.Add(at.problem(true), format, args...) }

// parse returns an absent value unless the file holds an object.
func (r reader) parse(file string, data []byte) value {
	root, fault := jsonfile.Parse(data, maxNesting)
	switch {
	case fault != nil:
		r.Add(jsonfile.Problem{File: file, Line: fault.Line}, "%s", fault.Text)
	case root == nil || root.Kind != '{':
		r.fail(value{Node: root, file: file}, "it holds no JSON object: write its content between { and }")
	default:
		return value{Node: root, file: file}
	}
	return value{file: file}
}

// data converts a value as it is, with its expressions unread.
func (r reader) data(v value) expr.Value {
	switch {
	case !v.present():
		return nil
	case v.Kind == '"':
		return v.Text
	case v.Kind == '[':
		items := []expr.Value{}
		for _, item := range v.children() {
			items = append(items, r.data(item))
		}
		return items
	case v.Kind == '{':
		o, seen := expr.NewObject(), map[string]value{}
		for _, m := range v.children() {
			if r.first(seen, m.Key, m) {
				o.Set(m.Key, r.data(m))
			}
		}
		return o
	}
	literal, err := expr.Parse([]byte(v.Text))
	if err != nil {
		r.fail(v, "the number is out of range: write it as text, in double quotes")
	}
	return literal
}

// first refuses two values for a key, since JSON readers differ in which they take.
func (r reader) first(seen map[string]value, key string, v value) bool {
	earlier, twice := seen[key]
	switch {
	case !twice:
		seen[key] = v
	case same(earlier.Node, v.Node):
		r.warn(v, "%.90q is given on line %d too: remove one", v.Key, earlier.Line)
	default:
		r.fail(v, "%.90q is given on line %d too, with another value: rename or remove one", v.Key, earlier.Line)
	}
	return !twice
}

func same(a, b *jsonfile.Node) bool {
	return a.Kind == b.Kind && a.Text == b.Text &&
		slices.EqualFunc(a.Children, b.Children, func(a, b *jsonfile.Node) bool { return a.Key == b.Key && same(a, b) })
}

// entries returns the members of an object, less remarks. PowerShell and PHP write an empty one as [].
func (r reader) entries(v value) []value {
	if v.present() && v.Kind != '{' && (v.word() != "" || len(v.Children) > 0) {
		r.fail(v, "%s must be an object: write it between { and }", cmp.Or(v.Key, "an entry"))
		return nil
	}
	// An action may be called Comment, and then has an object or a list of statuses.
	return slices.DeleteFunc(v.children(), func(m value) bool { return jsonfile.IsRemark(m.Key) && m.Kind == '"' })
}

// named returns the members of an object whose keys are names that the user chose.
func (r reader) named(v value) []value {
	seen := map[string]value{}
	return slices.DeleteFunc(r.entries(v), func(m value) bool { return !r.first(seen, strings.ToLower(m.Key), m) })
}

// members is an object's values, by their keys' proper names.
type members map[string]value

// note matches the keys under which people explain a file. No key of Azure's with a meaning is among them.
var note = regexp.MustCompile(`(?i)^[_$]*(remarks?|notes?|comments?|description|docs?|todo)$`)

// object checks an object against its keys, which are parted by spaces. One that ends in ! is required.
func (r reader) object(v value, what, keys string) members {
	proper := strings.Fields(strings.ReplaceAll(keys, "!", ""))
	found, before := members{}, r.Errors
	for _, m := range r.entries(v) {
		if name := match(m.Key, proper); name != "" {
			r.first(found, name, m)
		} else if m.present() && !note.MatchString(m.Key) && !jsonfile.IsRemark(m.Key) {
			r.fail(m, "%.60q is unknown in %s: %s", m.Key, what, r.suggest(m.Key, proper))
		}
	}
	misread := r.Errors > before // which may be why a key seems to be missing
	for key := range strings.FieldsSeq(keys) {
		if name, required := strings.CutSuffix(key, "!"); required && !misread && !found[name].given() {
			r.fail(v, "%q is missing in %s: add it", name, what)
		}
	}
	return found
}

// respelled is v with only the given keys of m, by their proper names.
func (m members) respelled(v value, key, keys string) value {
	var kept []value
	for name := range strings.FieldsSeq(strings.ReplaceAll(keys, "!", "")) {
		kept = append(kept, m[name].renamed(name))
	}
	return v.madeObject(key, kept...)
}

// match returns the proper spelling of a word, or "".
func match[T ~string](word string, proper []T) T {
	word = jsonfile.Fold(word)
	for _, p := range proper {
		if jsonfile.Fold(string(p)) == word {
			return p
		}
	}
	return ""
}

// choose is match for a value that must be one of them.
func choose[T ~string](r reader, v value, what string, proper ...T) T {
	found := match(v.word(), proper)
	if found == "" && v.given() {
		r.fail(v, "%.60q is not supported as %s: %s", v.word(), what, r.suggest(v.word(), texts(proper)))
	}
	return found
}

func texts[T ~string](words []T) (all []string) {
	for _, word := range words {
		all = append(all, string(word))
	}
	return all
}

// suggest gives the fix for a word that is none of the known ones.
func (r reader) suggest(word string, known []string) string {
	if r.Errors > jsonfile.MaxProblems { // nobody will read it, and it is not cheap
		return ""
	} else if nearest := jsonfile.Nearest(word, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	} else if len(known) == 0 {
		return "remove it"
	} else if len(known) > 30 {
		return "check its spelling"
	}
	return "use one of " + strings.Join(known, ", ")
}

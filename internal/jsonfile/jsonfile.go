// Package jsonfile reads JSON as people write it, with comments, trailing commas,
// byte order marks and UTF-16, into a tree that knows its lines.
package jsonfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits for one file. The parser has none: it recurses, and builds a tree.
const (
	MaxSize   = 32 << 20
	MaxValues = 1_000_000
)

// Read returns a file's bytes. Its errors give the cause and the fix, without the path.
func Read(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, errors.New("it is a folder: give the file's path. Docker makes a folder when the file to mount is missing, so check the host's side of the mount")
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no such file: check the path, and its letter case")
	} else if err != nil {
		return nil, fmt.Errorf("it cannot be opened (%w): check the path and the permissions", errors.Unwrap(err))
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is over %d MiB: split it into several files", MaxSize>>20)
	}
	return data, err
}

// Node is a JSON value that knows its line.
type Node struct {
	Kind     hujson.Kind
	Text     string // a string's value, or how another literal is written
	Key      string // in its object
	Line     int    // of its key, if it has one
	Children []*Node
}

// Fault says why a file is no JSON. It never quotes the file.
type Fault struct {
	Line int    // 0 for the whole file
	Text string // the cause, a colon and the fix
}

// Parse returns neither a tree nor a fault for a file with nothing in it.
func Parse(data []byte, maxDepth int) (*Node, *Fault) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return nil, &Fault{Text: "it is not text in UTF-8, or in UTF-16 with a byte order mark: save it as UTF-8"}
	}
	data = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))
	var breaks lineBreaks
	for i, c := range data {
		if c == '\n' {
			breaks = append(breaks, int32(i))
		}
	}
	if offset, problem := screen(data, maxDepth); problem != "" {
		return nil, &Fault{breaks.lineAt(offset), problem}
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	value, err := hujson.Parse(data)
	if err != nil {
		line, problem := explainSyntax(err)
		return nil, &Fault{line, problem}
	}
	return breaks.node(value), nil
}

type lineBreaks []int32

func (b lineBreaks) lineAt(offset int) int {
	return 1 + sort.Search(len(b), func(i int) bool { return int(b[i]) >= offset })
}

func (b lineBreaks) node(v hujson.Value) *Node {
	n := &Node{Kind: v.Value.Kind(), Line: b.lineAt(v.StartOffset)}
	switch v := v.Value.(type) {
	case hujson.Literal:
		n.Text = v.String()
	case *hujson.Array:
		for _, element := range v.Elements {
			n.Children = append(n.Children, b.node(element))
		}
	case *hujson.Object:
		for _, member := range v.Members {
			child := b.node(member.Value)
			child.Key, child.Line = member.Name.Value.(hujson.Literal).String(), b.lineAt(member.Name.StartOffset)
			n.Children = append(n.Children, child)
		}
	}
	return n
}

// screen applies the limits before the parser runs. It blanks comments, so that
// their encoding does not matter, and the no-break spaces of text from a web page.
func screen(data []byte, maxDepth int) (offset int, problem string) {
	depth, values, first := 0, 0, byte(0)
	for i := 0; i < len(data); i++ {
		rest, blank := data[i:], 0
		switch c := data[i]; {
		case c == '"':
			n := stringLength(rest)
			if n < 0 {
				return i, `a string is not closed on its line: add the missing quote, and write a line break inside one as \n`
			} else if !utf8.Valid(rest[:n]) {
				return i, "a string is not valid UTF-8: save the file as UTF-8"
			}
			i += n - 1
		case bytes.HasPrefix(rest, []byte("//")):
			comment, _, _ := bytes.Cut(rest, []byte("\n"))
			blank = len(comment)
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, closed := bytes.Cut(rest[2:], []byte("*/"))
			if blank = len(comment) + 4; !closed {
				return i, "a comment is not closed: end it with */"
			}
		case bytes.HasPrefix(rest, []byte("\u00a0")):
			blank = 2
		case bytes.HasPrefix(rest, []byte("```")) || bytes.HasPrefix(rest, []byte("~~~")):
			return i, fmt.Sprintf("it has a Markdown code fence: remove the lines that start with %s, and any text outside them", rest[:3])
		case c == ':' && first == '"' && values == 0:
			return i, "it starts with a key, so it is only a part of an object: put { before it and } after it"
		case c == '{' || c == '[':
			if depth, values = depth+1, values+1; depth > maxDepth {
				return i, fmt.Sprintf("it nests more than %d deep: look for missing closing brackets", maxDepth)
			}
		case c == '}' || c == ']':
			depth--
		case c == ',':
			values++
		}
		if first == 0 && blank == 0 && rest[0] > ' ' {
			first = rest[0]
		}
		if values > MaxValues {
			return i, fmt.Sprintf("it has over %d values: split it into several files", MaxValues)
		}
		for j, c := range rest[:blank] {
			if c != '\n' {
				rest[j] = ' '
			}
		}
	}
	return 0, ""
}

// stringLength counts both quotes. It is negative if the line ends first.
func stringLength(text []byte) int {
	for i := 1; i < len(text) && text[i] != '\n'; i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return -1
}

var syntaxError = regexp.MustCompile(`(?s)^hujson: line (\d+), column (\d+): (.*)`)

// explainSyntax uses words of its own, since the parser's quote the file, and so perhaps a secret.
func explainSyntax(err error) (line int, problem string) {
	problem = `write names and text in straight double quotes, one comma between values, and comments with //`
	parts := syntaxError.FindStringSubmatch(err.Error())
	if parts == nil {
		return 0, "it is not JSON: " + problem
	}
	line, _ = strconv.Atoi(parts[1])
	switch cause := parts[3]; {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return line, "the file ends too early: close every { and ["
	case strings.HasPrefix(cause, `invalid literal: "`):
		problem = `inside a string, write a backslash as \\ and a tab as \t`
	case strings.HasPrefix(cause, "invalid literal"):
		problem = "put text in double quotes, and write true, false and null in lower case"
	case strings.Contains(cause, "expecting ','"):
		problem = "add the comma or the closing bracket that is missing before it"
	case strings.HasSuffix(cause, "after object name"):
		problem = "put a colon after the name"
	case strings.HasSuffix(cause, "after top-level value"):
		problem = "remove what follows the outermost object, or the } that closes it too early"
	}
	return line, fmt.Sprintf("it is not JSON at column %s: %s", parts[2], problem)
}

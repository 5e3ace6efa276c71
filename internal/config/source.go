package config

import (
	"github.com/tailscale/hujson"

	"github.com/peeklock/peeklock/internal/jsonfile"
)

// Limits for one file.
const (
	maxFileSize = jsonfile.MaxSize
	maxDepth    = 32
	maxValues   = jsonfile.MaxValues
)

// node is a [jsonfile.Node] with this package's methods.
type node struct {
	kind     hujson.Kind
	text     string // a string's value, or how another literal is written
	key      string // in its object
	line     int    // of its key, if it has one
	children []*node
}

// parse returns nil if the file is no JSON.
func (r *reader) parse(file string, data []byte) *node {
	root, fault := jsonfile.Parse(data, maxDepth)
	switch {
	case fault != nil:
		r.fail(place{file: file, line: fault.Line}, "%s", fault.Text)
	case root == nil:
		r.fail(place{file: file}, `it is empty: write at least {"UserConfig": {"Namespaces": []}}, or check the mount`)
	default:
		return nodeOf(root)
	}
	return nil
}

func nodeOf(from *jsonfile.Node) *node {
	n := &node{kind: from.Kind, text: from.Text, key: from.Key, line: from.Line}
	for _, child := range from.Children {
		n.children = append(n.children, nodeOf(child))
	}
	return n
}

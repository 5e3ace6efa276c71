package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
)

type object = map[string]any

// parseJSON reads an object as nodes, so that it is checked like XML. A null is as if absent.
func parseJSON(body []byte) (*node, error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	root, budget := &node{name: "the resource"}, maxNodes
	token, err := decoder.Token()
	if err == nil && token == json.Delim('{') {
		err = root.readMembers(decoder, "", maxDepth, &budget)
		if _, refused := errors.AsType[*refusal](err); refused {
			return nil, err
		}
		if _, end := decoder.Token(); err == nil && errors.Is(end, io.EOF) {
			return root, nil
		}
	}
	return nil, badRequest("The body is not one JSON object: see byte %d.", decoder.InputOffset())
}

// readMembers reads from after an object's opening brace to its end.
func (n *node) readMembers(decoder *json.Decoder, parent string, depth int, budget *int) error {
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		value, err := decoder.Token()
		if err != nil {
			return err
		}
		if *budget--; depth == 0 || *budget < 0 {
			return errTooComplex()
		}
		member := &node{}
		member.name, _ = key.(string) // the decoder takes no other key
		switch value {
		case nil:
			if strings.EqualFold(parent+"."+n.name, "correlationFilter.properties") { // leaving it out would make the rule match more
				return badRequest("The correlation property '%.60s' is null. Give it a text, or leave it out.", member.name)
			}
			continue
		case json.Delim('['):
			return badRequest("%.60s is an array, and no property takes one.", member.name)
		case json.Delim('{'):
			if err := member.readMembers(decoder, n.name, depth-1, budget); err != nil {
				return err
			}
		default:
			member.value = value
		}
		n.children = append(n.children, member)
	}
	_, err := decoder.Token()
	return err
}

// object gives the children by ARM's names, which are the Atom API's with a small first letter.
func (n *node) object() object {
	members := object{}
	for _, child := range n.children {
		name := strings.TrimPrefix(child.name, countsPrefix+":")
		name = strings.ToLower(name[:1]) + name[1:]
		switch child.value.(type) {
		case nil:
			members[name] = child.object()
		case time.Time:
			members[name] = child.text()
		default:
			members[name] = child.value
		}
	}
	return members
}

func (c *call) replyJSON(status int, value object) {
	body, err := json.Marshal(value)
	if err != nil {
		c.Logger.Error("a management reply could not be encoded", "cause", err)
		status = http.StatusInternalServerError
	}
	c.reply(status, "application/json; charset=utf-8", body)
}

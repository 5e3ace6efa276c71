package event

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

// parseCloudEvents tells the three modes of the HTTP binding apart.
func (in Input) parseCloudEvents(header http.Header, body []byte) ([]Event, error) {
	media := mediaType(header.Get("Content-Type"))
	if media != structuredType && media != batchType {
		return single(binaryEvent(header, body))
	}
	root, err := document(body)
	switch {
	case err != nil:
		return nil, err
	case (media == batchType) != (root.kind() == kindArray):
		return nil, fmt.Errorf("the body does not fit its Content-Type: send an array as %s, and one event as %s", batchType, structuredType)
	case media == batchType:
		return in.parseBatch(root, cloudEvent)
	}
	return single(parseOne(root, cloudEvent))
}

func single(e Event, err error) ([]Event, error) {
	if err != nil {
		return nil, err
	}
	return []Event{e}, nil
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// stringAttributes are those that the specification types. An extension may be any scalar.
var stringAttributes = []string{"specversion", "id", "source", "type", "subject", "time", "datacontenttype", "dataschema", "data_base64"}

func cloudEvent(n *node) (Event, error) {
	if n.member("specversion").string() != "1.0" {
		return Event{}, fmt.Errorf(`"specversion" must be "1.0": this topic's input schema is %s`, CloudEvents)
	}
	encoded := n.member("data_base64").kind() != kindNull
	var o object
	for _, m := range n.children() {
		switch {
		case m.kind() == kindNull && (m.name != "data" || encoded):
			continue // the JSON format says that null is absent
		case m.name == "data" && encoded:
			return Event{}, errors.New(`"data" and "data_base64" are both given: keep one`)
		case m.name == "data":
		default:
			if err := checkAttribute(m); err != nil {
				return Event{}, err
			}
		}
		if m.name != "time" {
			o.add(m.name, m.text)
			continue
		}
		at, err := timestamp(m.name, m.string())
		if err != nil {
			return Event{}, err
		}
		o.addString(m.name, at)
	}
	if err := require(n, "id", "source", "type"); err != nil {
		return Event{}, err
	}
	return fromJSON(o.close()), nil
}

func checkAttribute(m *node) error {
	switch {
	case m.name != "data_base64" && (m.name == "" || strings.Trim(m.name, "abcdefghijklmnopqrstuvwxyz0123456789") != ""):
		return fmt.Errorf("%.64q is not the name of a CloudEvents attribute: use only a to z and digits", m.name)
	case slices.Contains(stringAttributes, m.name) && m.kind() != kindString:
		return fmt.Errorf("%q must be a string", m.name)
	case m.kind() >= kindArray:
		return fmt.Errorf(`%.64q must be a string, a number or a boolean: move it into "data"`, m.name)
	case m.name == "data_base64":
		if _, err := base64.StdEncoding.DecodeString(m.string()); err != nil {
			return fmt.Errorf(`"data_base64" is not base64: %w`, err)
		}
	}
	return nil
}

// binaryEvent reads attributes from ce- headers, and takes the body as the data.
func binaryEvent(header http.Header, body []byte) (Event, error) {
	var o object
	for _, key := range slices.Sorted(maps.Keys(header)) {
		name, ok := strings.CutPrefix(strings.ToLower(key), "ce-")
		if !ok {
			continue
		}
		value := strings.Join(header[key], ",")
		if decoded, err := url.PathUnescape(value); err == nil { // not every client escapes a percent sign
			value = decoded
		}
		switch {
		case name == "data" || name == "data_base64" || name == "datacontenttype":
			return Event{}, fmt.Errorf("the header ce-%s is not allowed: the body is the data, and Content-Type is its type", name)
		case !utf8.ValidString(value):
			return Event{}, fmt.Errorf("the header %.64q is not UTF-8", key)
		}
		o.addString(name, value)
	}
	if o.Len() == 0 {
		return Event{}, fmt.Errorf("this topic's input schema is %s: set Content-Type to %s for an array or %s for one event, or give the attributes in ce- headers",
			CloudEvents, batchType, structuredType)
	}
	if err := checkSize(o.Len() + len(body)); err != nil {
		return Event{}, err
	}
	if err := addData(&o, header.Get("Content-Type"), body); err != nil {
		return Event{}, err
	}
	return cloudEvent(&node{text: o.close()})
}

func addData(o *object, contentType string, body []byte) error {
	if contentType != "" {
		o.addString("datacontenttype", contentType)
	}
	if len(body) == 0 {
		return nil
	}
	if media := mediaType(contentType); !strings.HasSuffix(media, "/json") && !strings.HasSuffix(media, "+json") {
		o.addString("data_base64", base64.StdEncoding.EncodeToString(body))
		return nil
	}
	data, err := document(body)
	if err != nil {
		return err
	}
	o.add("data", data.text)
	return checkDepth("data", data.text)
}

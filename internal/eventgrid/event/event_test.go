package event

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
)

const (
	gridHead  = `"id":"1","subject":"/o/7","eventType":"Paid","eventTime":"2030-01-02T03:04:05.1234567+01:00"`
	cloudHead = `"specversion":"1.0","id":"1","source":"/shop","type":"Paid"`
	// Decoding and encoding this again would change every part of it.
	exactData = `{ "z": 12345678901234567890.10, "a": "<\u00e9\ud800\"]}", "z": [1E+400, -0] }`
)

var (
	grid  = Input{Schema: EventGrid, Topic: "/topics/orders"}
	cloud = Input{Schema: CloudEvents}
)

func headers(pairs ...string) http.Header {
	h := http.Header{}
	for i := 0; i < len(pairs); i += 2 {
		h.Add(pairs[i], pairs[i+1])
	}
	return h
}

var (
	structured = headers("Content-Type", "Application/CloudEvents+JSON; charset=utf-8")
	batch      = headers("Content-Type", batchType)
)

func binary(more ...string) http.Header {
	return headers(append(more, "ce-specversion", "1.0", "ce-id", "1", "ce-source", "/shop", "ce-type", "Paid")...)
}

func parsed(t *testing.T, in Input, header http.Header, body string) Event {
	t.Helper()
	events, err := in.Parse(header, []byte(body))
	if err != nil || len(events) != 1 {
		t.Fatalf("%d events: %v", len(events), err)
	}
	return events[0]
}

func TestStoredForms(t *testing.T) {
	const binaryHead = `{"id":"1","source":"/shop","specversion":"1.0",`
	for _, c := range []struct {
		in         Input
		header     http.Header
		body, want string
	}{
		{grid, nil, `[{` + gridHead + `,"data":` + exactData + `}]`,
			`{"id":"1","topic":"/topics/orders","subject":"/o/7","eventType":"Paid","eventTime":"2030-01-02T03:04:05.1234567+01:00","dataVersion":"","metadataVersion":"1","data":` + exactData + `}`},
		{grid, nil, "\uFEFF" + ` [ {"ID" : 7 , "Subject":"<s>","EventType":"T","EventTime":"2030-01-02T03:04:05+0000","DataVersion":1.0,"Topic":"/azure/topics/Orders"} ] `,
			`{"id":"7","topic":"/topics/orders","subject":"<s>","eventType":"T","eventTime":"2030-01-02T03:04:05Z","dataVersion":"1.0","metadataVersion":"1","data":null}`},
		{cloud, structured, `{` + cloudHead + `, "n": 5, "subject": null, "data":` + exactData + `}`, `{` + cloudHead + `,"n":5,"data":` + exactData + `}`},
		{cloud, batch, `[{` + cloudHead + `,"data":null,"data_base64":"AP8="}]`, `{` + cloudHead + `,"data_base64":"AP8="}`},
		{cloud, binary("Content-Type", "application/vnd.a+json", "ce-subject", "caf%C3%A9"), exactData,
			binaryHead + `"subject":"café","type":"Paid","datacontenttype":"application/vnd.a+json","data":` + exactData + `}`},
		{cloud, binary("Content-Type", "image/png"), "\x00\xff", binaryHead + `"type":"Paid","datacontenttype":"image/png","data_base64":"AP8="}`},
		{cloud, binary("ce-tax", "5%"), "", binaryHead + `"tax":"5%","type":"Paid"}`},
	} {
		e := parsed(t, c.in, c.header, c.body)
		back, err := Read(e.JSON())
		if string(e.JSON()) != c.want || err != nil || back.Schema != c.in.Schema || back.ID == "" || back.Source == "" || back.Type == "" {
			t.Errorf("got  %s\nwant %s\nread back as %+v, %v", e.JSON(), c.want, back, err)
		}
	}
}

func TestRefusalsNameTheEventAndField(t *testing.T) {
	second := func(rest string) string { return `[{` + gridHead + `},{` + rest + `}]` }
	one := func(rest string) string { return `{` + cloudHead + `,` + rest + `}` }
	deep := strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1)
	for _, c := range []struct {
		in         Input
		header     http.Header
		body, want string
		is         error
	}{
		{grid, nil, ``, "not JSON", nil},
		{grid, nil, `[{"a":}]`, "not JSON, at byte 7", nil},
		{grid, nil, "[\"\xff\"]", "not UTF-8", nil},
		{grid, nil, strings.Repeat("[", 1<<20), "not JSON", nil},
		{grid, nil, `{` + gridHead + `}`, "must be a JSON array", nil},
		{grid, nil, `[ ]`, "empty", nil},
		{grid, nil, `[1]`, "events[0]: an event must be a JSON object", nil},
		{grid, nil, second(`"id":"2","subject":" "`), `events[1]: "subject" is required`, nil},
		{grid, nil, second(`"id":{}`), `events[1]: "id" must be a string`, nil},
		{grid, nil, second(gridHead + `,"ID":"2"`), `events[1]: "ID" is given twice`, nil},
		{grid, nil, second(gridHead + `,"shop":1`), `events[1]: "shop" is not a field`, nil},
		{grid, nil, second(gridHead + `,"metadataVersion":"2"`), `events[1]: "metadataVersion" must be "1"`, nil},
		{grid, nil, second(`"id":"2","subject":"s","eventType":"T","eventTime":"noon"`), `events[1]: "eventTime" must be a time`, nil},
		{grid, nil, second(cloudHead), `events[1]: "specversion" marks a CloudEvent`, nil},
		{grid, nil, second(gridHead + `,"data":` + deep), `events[1]: "data" nests 129 deep`, nil},
		{grid, nil, second(gridHead + `,"topic":"shipping"`), "domains are not supported", ErrOtherTopic},
		{grid, nil, second(gridHead + `,"data":"` + strings.Repeat("x", MaxSize) + `"`), "events[1]: the event is too large", ErrTooLarge},
		{grid, nil, strings.Repeat(" ", MaxBody+1), "the request is too large", ErrTooLarge},
		{Input{Schema: EventGrid, MaxEvents: 1}, nil, second(gridHead), "at most 1 events", ErrTooLarge},
		{cloud, headers("Content-Type", "application/json"), `[]`, "set Content-Type to", nil},
		{cloud, structured, `[]`, "does not fit its Content-Type", nil},
		{cloud, batch, `[{` + gridHead + `}]`, `events[0]: "specversion" must be "1.0"`, nil},
		{cloud, structured, `{"specversion":"1.0","id":"1","type":"T"}`, `"source" is required`, nil},
		{cloud, structured, one(`"myExt":1`), `"myExt" is not the name`, nil},
		{cloud, structured, one(`"ext":{}`), `"ext" must be a string, a number or a boolean`, nil},
		{cloud, structured, one(`"subject":1`), `"subject" must be a string`, nil},
		{cloud, structured, one(`"time":"noon"`), `"time" must be a time`, nil},
		{cloud, structured, one(`"data_base64":"!"`), "not base64", nil},
		{cloud, structured, one(`"data":1,"data_base64":""`), "both given", nil},
		{cloud, binary("ce-data", "1"), "", "ce-data is not allowed", nil},
		{cloud, binary("ce-a", "%ff"), "", "not UTF-8", nil},
		{cloud, binary("Content-Type", "application/json"), `1,"id":"2"`, "not JSON", nil},
		{cloud, binary("Content-Type", "application/json"), deep, "nests 129 deep", nil},
		{cloud, binary(), strings.Repeat("x", MaxSize), "too large", ErrTooLarge},
	} {
		events, err := c.in.Parse(c.header, []byte(c.body))
		if events != nil || err == nil || !strings.Contains(err.Error(), c.want) || c.is != nil && !errors.Is(err, c.is) {
			t.Errorf("%.80s: got %v, want %q", c.body, err, c.want)
		}
	}
}

func TestSchemas(t *testing.T) {
	if s, err := ParseSchema("cloudeventschemav1_0"); s != CloudEvents || err != nil {
		t.Error(s, err)
	}
	if _, err := ParseSchema("CustomEventSchema"); err == nil || !strings.HasPrefix(err.Error(), "CustomEventSchema is not supported") {
		t.Error(err)
	}
	if EventGrid.DeliversAs(CloudEvents) != nil || CloudEvents.DeliversAs(EventGrid) == nil {
		t.Error("only the Event Grid schema converts")
	}
}

func TestRendering(t *testing.T) {
	e := parsed(t, grid, nil, `[{`+gridHead+`,"dataVersion":"2","data":`+exactData+`}]`)
	converted := `{"specversion":"1.0","id":"1","source":"/topics/orders","type":"Paid","subject":"/o/7","time":"2030-01-02T03:04:05.1234567+01:00","dataversion":"2","data":` + exactData + `}`
	for _, c := range []struct {
		schema   Schema
		events   []Event
		batching bool
		want     string
	}{
		{EventGrid, []Event{e}, false, "application/json; charset=utf-8 [" + string(e.JSON()) + "]"},
		{CloudEvents, []Event{e}, false, "application/cloudevents+json; charset=utf-8 " + converted},
		{CloudEvents, []Event{e, e}, true, "application/cloudevents-batch+json; charset=utf-8 [" + converted + "," + converted + "]"},
	} {
		if contentType, body := Webhook(c.schema, c.events, c.batching); contentType+" "+string(body) != c.want {
			t.Errorf("got  %s %s\nwant %s", contentType, body, c.want)
		}
	}
	e = parsed(t, cloud, structured, `{`+cloudHead+`,"deliveryattempts":"mine","data":`+exactData+`}`)
	if got, err := e.Extended(map[string]int{"deliveryattempts": 3}); string(got) != `{`+cloudHead+`,"data":`+exactData+`,"deliveryattempts":3}` {
		t.Errorf("%s, %v", got, err)
	}
}

func TestFields(t *testing.T) {
	e := parsed(t, grid, nil, `[{`+gridHead+`,"data":{"a":{"B":1.50,"b":"\u00e9"},"yes":true,"none":null,"list":[1]}}]`)
	for path, want := range map[string]string{
		"Subject": "/o/7", "type": "Paid", "data.a.B": "1.50", "Data.A.b": "é", "data.yes": "True",
		"data.a": "", "data.none": "", "data.list": "", "data.list.0": "", "data.x.y": "", "": "",
	} {
		if got, ok := e.Field(path); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %v", path, got, ok)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`[{`+gridHead+`,"data":`+exactData+`}]`, "data.z")
	f.Add(`[{`+cloudHead+`,"n":5,"data_base64":"AP8="}]`, "n")
	f.Add(`{`+cloudHead+`,"data":{"a":[true,{"b":"\\"}]}}`, "data.a")
	f.Fuzz(func(t *testing.T, body, path string) {
		if e, err := Read([]byte(body)); err == nil {
			e.Field(path)
		}
		for in, header := range map[*Input]http.Header{&grid: nil, &cloud: batch, {Schema: CloudEvents}: structured, {Schema: CloudEvents}: binary("Content-Type", "text/json")} {
			events, _ := in.Parse(header, []byte(body))
			for _, e := range events {
				var fields map[string]json.RawMessage
				if err := json.Unmarshal(e.As(CloudEvents).JSON(), &fields); err != nil || !bytes.Contains([]byte(body), fields["data"]) {
					t.Fatalf("the data changed, or %v: %s", err, e.JSON())
				}
				back, err := Read(e.JSON())
				if err != nil || back.Schema != in.Schema || back.ID != e.ID || back.Type != e.Type {
					t.Fatalf("%s was read back as %+v, %v", e.JSON(), back, err)
				}
				in := Condition{OperatorType: "StringIn", Key: path, Values: []json.RawMessage{[]byte(`"a"`)}}
				if m, err := (NamespaceFilter{Filters: []Condition{in}}).Compile(); err == nil && m.Match(e) != m.Match(back) {
					t.Fatalf("storing %s changed its match", e.JSON())
				}
			}
		}
	})
}

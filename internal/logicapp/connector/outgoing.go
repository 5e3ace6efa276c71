package connector

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/logicapp/definition"
	"github.com/peeklock/peeklock/internal/logicapp/expr"
	"github.com/peeklock/peeklock/internal/manage"
)

var messageKeys = strings.Fields(strings.ToLower(definition.MessageKeys))

// readMessage takes either form's keys. Only the content differs: the managed form's is in base64.
func readMessage(v expr.Value, managed bool) (m broker.Message, err error) {
	o, ok := v.(*expr.Object)
	if !ok {
		return m, badRequest(`a message is of type %s: give an object, with its content under "contentData"`, expr.TypeName(v))
	}
	for _, key := range o.Keys() {
		if !slices.Contains(messageKeys, strings.ToLower(key)) {
			return m, badRequest(`%.60q is unknown in a message: put the content under "contentData", and your own properties under "userProperties" or "Properties"`, key)
		}
	}
	text := func(key string) string { return expr.Text(expr.Field(o, key)) }
	m = broker.Message{
		MessageID: text("messageId"), SessionID: broker.SessionID(text("sessionId")), CorrelationID: text("correlationId"), Subject: text("label"),
		ContentType: text("contentType"), To: text("to"), ReplyTo: text("replyTo"), ReplyToSessionID: cmp.Or(text("replyToSession"), text("replyToSessionId")),
	}
	if err = readContent(&m, expr.Field(o, "contentData"), managed); err != nil {
		return m, err
	}
	for _, key := range []string{"userProperties", "properties"} {
		if err = readProperties(&m, expr.Field(o, key)); err != nil {
			return m, err
		}
	}
	if at := text("scheduledEnqueueTimeUtc"); at != "" {
		if m.ScheduledEnqueueTime, err = expr.ParseTime(at); err != nil {
			return m, badRequest("scheduledEnqueueTimeUtc is %.60q: write a time such as 2030-01-31T09:00:00Z", at)
		}
	}
	m.TimeToLive, err = parseLife(strings.TrimSpace(text("timeToLive")))
	return m, err
}

func readContent(m *broker.Message, content expr.Value, managed bool) (err error) {
	contentType, data, isBinary := expr.AsBinary(content)
	switch name := expr.TypeName(content); {
	case isBinary:
		m.Body, m.ContentType = data, cmp.Or(m.ContentType, contentType)
	case managed:
		if m.Body, err = base64.StdEncoding.DecodeString(expr.Text(content)); err != nil || name != "String" && name != "Null" {
			return badRequest("ContentData is not in base64: wrap it in base64()")
		}
	case name == "String" || name == "Null":
		m.Body = []byte(expr.Text(content))
	default:
		m.Body, m.ContentType = expr.Marshal(content), cmp.Or(m.ContentType, "application/json")
	}
	return nil
}

func readProperties(m *broker.Message, v expr.Value) error {
	properties, ok := v.(*expr.Object)
	if !ok && v != nil && v != "" {
		return badRequest("a message's properties are of type %s: give an object", expr.TypeName(v))
	}
	for name, value := range properties.All() {
		switch value.(type) {
		case *expr.Object, []expr.Value: // which Service Bus does not carry
			value = expr.Text(value)
		}
		if m.ApplicationProperties == nil {
			m.ApplicationProperties = map[string]any{}
		}
		m.ApplicationProperties[name] = value
	}
	return nil
}

// tick is .NET's.
const tick = 100 * time.Nanosecond

var timeSpan = regexp.MustCompile(`^(?:(\d+)\.)?([01]?\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)

// parseLife reads ticks, a TimeSpan or ISO 8601. It gives zero for the entity's default.
func parseLife(text string) (time.Duration, error) {
	if ticks, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64); err == nil && ticks > math.MaxInt64/int64(tick) {
		return 0, nil
	} else if life := time.Duration(ticks) * tick; err == nil && (life == 0 || life >= time.Millisecond) {
		return life, nil
	}
	iso := text
	if p := timeSpan.FindStringSubmatch(text); p != nil {
		iso = fmt.Sprintf("P0%sDT%sH%sM%sS", p[1], p[2], p[3], p[4])
	}
	life, err := manage.ParseDuration(iso)
	if err != nil {
		return 0, badRequest("timeToLive is %.60q: write 00:05:00, PT5M, or at least 10000 ticks of 100 ns", text)
	} else if life == manage.Forever {
		return 0, nil
	}
	return life, nil
}

func formatTimeSpan(d time.Duration) string {
	if d < 0 {
		return "-" + formatTimeSpan(d.Abs())
	}
	const day = 24 * time.Hour
	text := strings.TrimSuffix(time.Time{}.Add(d%day).Format("15:04:05.0000000"), ".0000000")
	if d >= day {
		return fmt.Sprintf("%d.%s", d/day, text)
	}
	return text
}

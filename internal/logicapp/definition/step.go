package definition

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/peeklock/peeklock/internal/logicapp/expr"
)

// stepKeys are those of every trigger and action. The designer writes kind and metadata.
const stepKeys = "type kind description metadata runtimeConfiguration operationOptions "

func (c *compiler) newStep(v value) Step {
	c.checkName(v, v.Key)
	if !v.isObject() {
		c.fail(v, `it must be an object: write it between { and }, with a "type"`)
	} else if v.peek("type").word() == "" {
		c.fail(v, `"type" is missing: add it`)
	}
	return Step{Name: v.Key, Description: v.peek("description").word(), Retry: Retry{Type: RetryNone}, written: expr.NewObject()}
}

func (c *compiler) checkName(at value, name string) {
	if n := utf8.RuneCountInString(name); n == 0 || n > maxName || strings.ContainsFunc(name, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		c.fail(at, "the name cannot be used: write 1 to %d characters, without a slash or a line break", maxName)
	}
}

// runtime reads runtimeConfiguration, which may have the given keys beside those of every step.
func (c *compiler) runtime(s *Step, v value, keys string) members {
	m := c.object(v, "the runtimeConfiguration of this type", "secureData contentTransfer "+keys)
	for _, property := range c.object(m["secureData"], "secureData", "properties")["properties"].list() {
		switch choose(c.reader, property, "secure data", "inputs", "outputs") {
		case "inputs":
			s.SecureInputs = true
		case "outputs":
			s.SecureOutputs = true
		}
	}
	if m["contentTransfer"].present() {
		c.warn(m["contentTransfer"], "contentTransfer has no effect: a body is always sent whole")
	}
	return m
}

var optionsByType = map[Type][]string{
	Request:       {"EnableSchemaValidation", "IncludeAuthorizationHeadersInOutputs", "SuppressWorkflowHeadersOnResponse"},
	HTTP:          {"DisableAsyncPattern", "SuppressWorkflowHeaders"},
	HTTPWebhook:   {"SuppressWorkflowHeaders"},
	APIConnection: {"DisableAsyncPattern"},
	Response:      {"SuppressWorkflowHeadersOnResponse"},
	Foreach:       {"Sequential"},
	Until:         {"FailWhenLimitsReached"},
}

// options reads operationOptions, and reports whether they ask for one at a time.
func (c *compiler) options(s *Step, v value, more ...string) (single bool) {
	for _, item := range v.list() {
		for word := range strings.FieldsSeq(strings.ReplaceAll(item.word(), ",", " ")) {
			switch choose(c.reader, item.madeText("", word), "an option of this type", slices.Concat(optionsByType[s.Type], more, []string{"None"})...) {
			case "Sequential", "SingleInstance":
				single = true
			case "DisableAsyncPattern":
				s.Options.DisableAsyncPattern = true
			case "SuppressWorkflowHeaders", "SuppressWorkflowHeadersOnResponse":
				s.Options.SuppressWorkflowHeaders = true
			case "FailWhenLimitsReached":
				s.Options.FailWhenLimitsReached = true
			case "EnableSchemaValidation":
				s.Options.EnableSchemaValidation = true
			case "IncludeAuthorizationHeadersInOutputs":
				s.Options.IncludeAuthorizationHeadersInOutputs = true
			}
		}
	}
	return single
}

const shortestRetry = 5 * time.Second

var defaultRetry = Retry{Type: RetryExponential, Count: 4, Interval: 7500 * time.Millisecond, Minimum: shortestRetry, Maximum: 45 * time.Second}

func (c *compiler) retry(v value) Retry {
	const day = 24 * time.Hour
	if !v.present() || v.isObject() && len(v.Children) == 0 {
		return defaultRetry
	}
	kind := choose(c.reader, v.peek("type"), "a retry policy", "default", RetryNone, RetryFixed, RetryExponential)
	if kind != RetryFixed && kind != RetryExponential {
		m := c.object(v, "a retry policy", "type! count interval minimumInterval maximumInterval")
		if kind != "" && len(m) > 1 {
			c.warn(v, "a retry policy of type %s has no other settings: remove them, or use fixed or exponential", kind)
		}
		if kind == RetryNone {
			return Retry{Type: RetryNone}
		}
		return defaultRetry
	}
	m := c.object(v, "a retry policy", "type count! interval! minimumInterval maximumInterval")
	r := Retry{Type: kind, Count: c.count(m["count"], 1, maxRetries), Interval: c.duration(m["interval"], shortestRetry, day)}
	if r.Interval < shortestRetry {
		c.warn(m["interval"], "Azure refuses an interval under PT5S: raise it before you deploy there")
	}
	if kind == RetryFixed {
		if bound := m["minimumInterval"].or(m["maximumInterval"]); bound.present() {
			c.warn(bound, "%s has no effect on a fixed policy: remove it, or use exponential", bound.Key)
		}
		return r
	}
	r.Maximum = c.duration(m["maximumInterval"], day, day)
	if r.Minimum = c.duration(m["minimumInterval"], min(shortestRetry, r.Interval, r.Maximum), day); r.Minimum > r.Maximum {
		c.fail(m["minimumInterval"], "minimumInterval is above maximumInterval: swap them")
	}
	return r
}

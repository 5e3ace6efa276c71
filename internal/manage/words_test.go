package manage_test

import (
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/manage"
)

func TestEachKindHasItsStatuses(t *testing.T) {
	for kind, want := range map[manage.Kind]string{
		manage.Queue: "Active Disabled SendDisabled ReceiveDisabled", manage.Topic: "Active Disabled SendDisabled", manage.Subscription: "Active Disabled ReceiveDisabled",
	} {
		var got []string
		for _, name := range []string{"active", "DISABLED", "sendDisabled", "ReceiveDisabled", "Deleting", ""} {
			if spec := (manage.Spec{}); spec.SetStatus(kind, name) == nil {
				got = append(got, spec.Status())
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("a %s takes %q", kind, got)
		}
	}
}

func TestParseTarget(t *testing.T) {
	for text, want := range map[string]string{"": "", "/a/b/": "a/b", "sb://host:1/a/b?x=1": "a/b", "sb://host/": "refused", "/": "refused"} {
		got, err := manage.ParseTarget(text)
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

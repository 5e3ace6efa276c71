package connstr

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	const key = ";SharedAccessKeyName=n;SharedAccessKey=c2VjcmV0=="
	for text, want := range map[string]Connection{
		Local.String(): Local,
		"Endpoint=sb://localhost" + key + ";UseDevelopmentEmulator=true;":      {"localhost:5672", "n", "c2VjcmV0==", false},
		"Endpoint=sb://bus.example/" + key:                                     {"bus.example:5671", "n", "c2VjcmV0==", true},
		"Endpoint=sb://localhost:9" + key + ";UseDevelopmentEmulator=false":    {"localhost:9", "n", "c2VjcmV0==", true},
		Connection{"h:1", "n", "k", true}.String():                             {"h:1", "n", "k", true},
		" endpoint = sb://[::1]:9/ " + key + "; usedevelopmentemulator=True\n": {"[::1]:9", "n", "c2VjcmV0==", false},
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for text, mention := range map[string]string{
		key:                       "Endpoint",
		"Endpoint=sb://a b" + key: "Endpoint",
		"Endpoint=sb://localhost": "SharedAccessKey",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "c2VjcmV0") {
			t.Errorf("Parse(%q) fails with %v; want a mention of %s, and no key", text, err, mention)
		}
	}
}

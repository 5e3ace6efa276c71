package api

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAForwardingTargetMayBeAURL(t *testing.T) {
	h, _ := start(t, Options{Dev: true})
	for _, step := range []struct{ method, path, body, want string }{
		{http.MethodPost, "entities", `{"kind":"queue","path":"a"}`, `"status":"Active"`},
		{http.MethodPost, "entities", `{"kind":"queue","path":"b"}`, `"status":"Active"`},
		{http.MethodPatch, "entity?path=a", `{"forwardTo":"sb://host/b"}`, `"forwardTo":"b"`},
		{http.MethodPatch, "entity?path=a", `{"forwardTo":"sb://host/"}`, "names no entity"},
	} {
		r, w := httptest.NewRequest(step.method, "https://localhost/-/api/"+step.path, strings.NewReader(step.body)), httptest.NewRecorder()
		r.Header.Set("Content-Type", "application/json")
		if h.ServeHTTP(w, r); !strings.Contains(w.Body.String(), step.want) {
			t.Fatalf("%+v: got %d %s", step, w.Code, w.Body)
		}
	}
}

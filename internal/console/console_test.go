package console

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(t *testing.T, path, etag string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
	if etag != "" {
		r.Header.Set("If-None-Match", etag)
	}
	w := httptest.NewRecorder()
	Handler().ServeHTTP(w, r)
	return w
}

func TestPageForbidsForeignAndInlineCode(t *testing.T) {
	w := get(t, "/-/", "")
	if w.Code != http.StatusOK || !strings.Contains(w.Body.String(), "<title>Peeklock</title>") {
		t.Fatalf("got %d: %s", w.Code, w.Body)
	}
	got := w.Header().Get("Content-Security-Policy")
	for _, want := range []string{"default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "trusted-types 'none'"} {
		if !strings.Contains(got, want) {
			t.Errorf("the policy %q lacks %q", got, want)
		}
	}
	if got := w.Header().Get("X-Content-Type-Options"); got != "nosniff" {
		t.Errorf("X-Content-Type-Options is %q", got)
	}
}

func TestEveryFileIsTypedCachedAndWithoutHTMLSinks(t *testing.T) {
	sinks := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write`)
	err := fs.WalkDir(files, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path := "/-/console/" + strings.TrimPrefix(name, "static/")
		w := get(t, path, "")
		if w.Code != http.StatusOK || w.Header().Get("Content-Type") == "" {
			t.Errorf("%s: got %d, of type %q", path, w.Code, w.Header().Get("Content-Type"))
		}
		if sink := sinks.FindString(w.Body.String()); sink != "" {
			t.Errorf("%s uses %s", path, sink)
		}
		if again := get(t, path, w.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s: got %d with its ETag", path, again.Code)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestOtherPathsAreNotFound(t *testing.T) {
	for _, path := range []string{"/-/console/", "/-/console/views", "/-/console/none.js", "/-/console/../console.go", "/-/main.js"} {
		if w := get(t, path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", path, w.Code)
		}
	}
}

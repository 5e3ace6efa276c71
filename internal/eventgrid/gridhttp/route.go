package gridhttp

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// route is what a request's URL asks for.
type route struct {
	topic, subscription string
	action              string // in lower case
	namespace           bool
}

const publish = "publish"

// Each is a POST, which no Service Bus front takes on such a path. So a queue
// named "a/api/events" or "topics/a" keeps all its routes.
var (
	customURL  = regexp.MustCompile(`(?i)^(?:/([^/]{2,}|[^/-]))?/api/events/?$`)
	publishURL = regexp.MustCompile(`(?i)^/topics/([^/]+):publish$`)
	pullURL    = regexp.MustCompile(`(?i)^/topics/([^/]+)/eventsubscriptions/([^/]+):(receive|acknowledge|release|reject|renewLock)$`)
)

func routeOf(r *http.Request) (route, bool) {
	if r.Method != http.MethodPost {
		return route{}, false
	}
	if m := customURL.FindStringSubmatch(r.URL.Path); m != nil {
		return route{topic: m[1], action: publish}, true
	}
	if m := publishURL.FindStringSubmatch(r.URL.Path); m != nil {
		return route{topic: m[1], action: publish, namespace: true}, true
	}
	if m := pullURL.FindStringSubmatch(r.URL.Path); m != nil {
		return route{m[1], m[2], strings.ToLower(m[3]), true}, true
	}
	return route{}, false
}

// hasStrayed reports whether a request without a route is a publisher's all the same.
// Service Bus would only ask it for another credential. The paths left out are the
// server's own, and those of workflows' triggers, which take any header.
func hasStrayed(r *http.Request) bool {
	path := r.URL.Path
	return r.Header.Get("aeg-sas-key")+r.Header.Get("aeg-sas-token") != "" && r.Header.Get("Authorization") == "" &&
		(customURL.MatchString(path) || r.Method == http.MethodPost && !strings.HasPrefix(path, "/-/") && !strings.HasPrefix(path, "/api/"))
}

// The newest comes first.
var (
	customVersions    = []string{"2018-01-01"}
	namespaceVersions = []string{"2024-06-01", "2023-11-01", "2023-10-01-preview", "2023-06-01-preview"}
)

func (rt route) checkVersion(version string) error {
	known := customVersions
	if rt.namespace {
		known = namespaceVersions
	}
	if version == "" || slices.Contains(known, version) {
		return nil
	}
	return unsupportedVersion.saying("the api-version %.40q is not supported here: use %s", version, known[0])
}

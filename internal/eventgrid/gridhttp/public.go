package gridhttp

import (
	"io"
	"net/http"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/eventgrid/signer"
)

// The pages that a webhook visits, which holds no key of ours.

func isPublic(r *http.Request) bool {
	switch r.URL.Path {
	case signer.KeySetPath, signer.DiscoveryPath, eventgrid.ValidationPath:
		return true
	}
	return false
}

func (f *front) servePublic(w http.ResponseWriter, r *http.Request) error {
	if r.URL.Path == eventgrid.ValidationPath {
		return f.confirm(w, r)
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return wrongMethod(w, "GET, HEAD")
	}
	if r.URL.Path == signer.DiscoveryPath {
		reply(w, http.StatusOK, f.Service.Signer().Discovery())
		return nil
	}
	keys, err := f.Service.Signer().KeySet()
	if err == nil {
		reply(w, http.StatusOK, keys)
	}
	return err
}

// confirm refuses HEAD, since whoever only looks at a link does not consent.
func (f *front) confirm(w http.ResponseWriter, r *http.Request) error {
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		return wrongMethod(w, "GET, POST")
	}
	w.Header().Set("Cache-Control", "no-store")
	if err := f.Service.Confirm(r.Context(), r.URL.Query()); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "The webhook is validated, and will receive its subscription's events.\n") // the client may have gone
	return nil
}

func wrongMethod(w http.ResponseWriter, allowed string) error {
	w.Header().Set("Allow", allowed)
	return fault{status: http.StatusMethodNotAllowed, code: "MethodNotAllowed"}.saying("this URL takes only %s", allowed)
}

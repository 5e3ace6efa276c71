package config

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/taskhub"
)

// server is a namespace with all its services.
type server struct {
	Services
	t *testing.T
}

func serve(t *testing.T) server {
	m := open(t, nil).Manager
	grid := must(eventgrid.Open(eventgrid.Options{Namespace: m.Namespace(), Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(grid.Close)
	hubs := must(taskhub.Open(t.Context(), m, slog.New(slog.DiscardHandler)))
	t.Cleanup(hubs.Close)
	return server{Services{Manager: m, EventGrid: grid, TaskHubs: hubs}, t}
}

// apply wants so many things created, changed and unchanged, and returns the warnings.
func (s server) apply(want string, documents ...string) string {
	s.t.Helper()
	result, err := s.Apply(s.t.Context(), read(documents...))
	if got := fmt.Sprint(result.Created, result.Changed, result.Unchanged); err != nil || got != want {
		s.t.Fatalf("got %v, %v; want %v", got, err, want)
	}
	return fmt.Sprint(result.Warnings)
}

func (s server) exported() string {
	m := must(s.Export(s.t.Context()))
	m.Namespace = "ns"
	return written(m)
}

// refuses wants a conflict that changes nothing.
func (s server) refuses(mention string, documents ...string) {
	s.t.Helper()
	before := s.exported()
	_, err := s.Apply(s.t.Context(), clean(s.t, documents...))
	mentions(s.t, fmt.Sprint(err), mention)
	equal(s.t, "after a conflict", s.exported(), before)
}

// roundTrip wants the files, what is printed of them, and what is exported of them to say the same.
func (s server) roundTrip(things int, documents ...string) {
	s.t.Helper()
	printed := written(clean(s.t, documents...).Model)
	equal(s.t, "printed again", written(clean(s.t, printed).Model), printed)
	s.apply(fmt.Sprint(things, 0, 0), documents...)
	equal(s.t, "exported", s.exported(), printed)
	for _, again := range [][]string{documents, {printed}} {
		equal(s.t, "warnings", s.apply(fmt.Sprint(0, 0, things), again...), "[]")
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in %s", part, text)
		}
	}
}

func omits(t *testing.T, text, secret string) {
	t.Helper()
	if strings.Contains(text, secret) {
		t.Errorf("%q is in %s", secret, text)
	}
}

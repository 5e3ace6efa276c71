// Package sidecar serves Durable Task's gRPC service, TaskHubSidecarService, as an
// HTTP/2 handler. It checks callers and translates; package taskhub has the rules.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/taskhub"
)

const (
	serviceName = "TaskHubSidecarService"
	pathPrefix  = "/" + serviceName + "/"
)

// Options configures a [Front].
type Options struct {
	Service *taskhub.Service
	Keys    *auth.Keyring

	// Anonymous gives every right to a caller who sends no token.
	Anonymous bool

	Logger *slog.Logger
}

// Front is the handler. It sets gRPC up when the first call comes.
type Front struct {
	Options
	once     sync.Once
	server   *grpc.Server
	refusals rate.Sometimes
}

// New returns a front.
func New(options Options) *Front {
	return &Front{Options: options, refusals: rate.Sometimes{First: 5, Interval: time.Second}}
}

// Matches reports whether a request is for the service, and not for a queue of that name.
func Matches(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, pathPrefix) && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// Close returns once every call has ended. No request may come after it.
func (f *Front) Close() {
	if f.once.Do(func() {}); f.server != nil {
		f.server.Stop()
	}
}

// call is a request whose caller may make it.
type call struct {
	service *taskhub.Service
	hubName string
	grant   auth.Grant
	manages bool // it has the Manage right on the hub
}

type callKey struct{}

// ServeHTTP refuses what it can before gRPC reads a body.
func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, pathPrefix)
	c := &call{service: f.Service, hubName: cmp.Or(r.Header.Get("Taskhub"), taskhub.DefaultHub)}
	m, known := methods[name]
	var err error
	switch {
	case !known && strings.Contains(name, "Entit"):
		refuse(w, codes.Unimplemented, taskhub.ErrNoEntities.Error())
		return
	case !known:
		refuse(w, codes.Unimplemented, fmt.Sprintf("the method %.80q is not supported", name))
		return
	case !f.Anonymous || r.Header.Get("Authorization") != "":
		c.grant, err = f.admit(r, auth.TaskHubScope+c.hubName, m.rights)
		c.manages = c.grant.Allows(auth.TaskHubScope+c.hubName, auth.Manage, clockx.Real().Now())
	default:
		c.manages = true
	}
	if err != nil {
		f.refusals.Do(func() { f.Logger.Info("a Durable Task call was refused", "client", r.RemoteAddr, "method", name) })
		if errors.Is(err, auth.ErrMissingRight) {
			refuse(w, codes.PermissionDenied, fmt.Sprintf("%s needs a token with one of the rights %v on the namespace, or on %.100s", name, m.rights|auth.Manage, auth.TaskHubScope+c.hubName))
		} else {
			refuse(w, codes.Unauthenticated, err.Error())
		}
		return
	}
	// The listener's deadlines are a stranger's. A stream or a wait lasts as long as its client wants.
	control := http.NewResponseController(w)
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{}) // they fail only where there is none
	f.once.Do(f.setUp)
	f.server.ServeHTTP(flusher{w, control}, r.WithContext(context.WithValue(r.Context(), callKey{}, c)))
}

// admit asks for any one of the rights.
func (f *Front) admit(r *http.Request, path string, rights auth.Rights) (auth.Grant, error) {
	now := clockx.Real().Now()
	grant, err := f.Keys.CheckRequest(r, path, 0, now)
	for _, right := range []auth.Rights{auth.Send, auth.Listen, auth.Manage} {
		if rights&right != 0 && grant.Allows(path, right, now) {
			return grant, nil
		}
	}
	return grant, cmp.Or(err, auth.ErrMissingRight)
}

func refuse(w http.ResponseWriter, code codes.Code, why string) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape(why))
	w.WriteHeader(http.StatusOK)
}

// flusher is for gRPC, which does not look inside a wrapped writer.
type flusher struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (f flusher) Flush() { _ = f.control.Flush() } // a stream that has gone ends its context

func (f *Front) setUp() {
	service := grpc.ServiceDesc{ServiceName: serviceName}
	for name, m := range methods {
		// On the wire, a call with one answer is a stream of one.
		service.Streams = append(service.Streams, grpc.StreamDesc{StreamName: name, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
			return f.statusOf(name, m.serve(stream.Context().Value(callKey{}).(*call), stream))
		}})
	}
	// A turn that is too large must get in, to fail its instance and free its lease.
	f.server = grpc.NewServer(grpc.MaxRecvMsgSize(2*taskhub.MaxTurn), grpc.WaitForHandlers(true))
	f.server.RegisterService(&service, nil)
}

// refusals is searched in order. The first may wrap any cause, which is not for a client.
var refusals = []struct {
	kind error
	code codes.Code
	why  string
}{
	{broker.ErrOutcomeUnknown, codes.Unknown, "the store did not confirm this, so it may or may not have happened: look before you repeat it"},
	{broker.ErrUnavailable, codes.Unavailable, "the task hub is not available, and nothing was changed: try again"},
	{broker.ErrClosed, codes.Unavailable, "the server is shutting down"},
	{context.Canceled, codes.Unavailable, "the call was cut short: try again"},
	{context.DeadlineExceeded, codes.DeadlineExceeded, ""},
	{broker.ErrServerBusy, codes.Unavailable, ""},
	{broker.ErrEntityNotFound, codes.NotFound, ""},
	{broker.ErrEntityAlreadyExists, codes.AlreadyExists, ""},
	{broker.ErrQuotaExceeded, codes.ResourceExhausted, ""},
	{broker.ErrMessageSizeExceeded, codes.InvalidArgument, ""},
	{broker.ErrInvalidArgument, codes.InvalidArgument, ""},
	{taskhub.ErrWrongState, codes.FailedPrecondition, ""},
	{taskhub.ErrReserved, codes.PermissionDenied, ""},
	{taskhub.ErrExpired, codes.Unauthenticated, ""},
	{taskhub.ErrNoEntities, codes.Unimplemented, ""},
}

func (f *Front) statusOf(method string, err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	for _, r := range refusals {
		if errors.Is(err, r.kind) {
			return status.Error(r.code, cmp.Or(r.why, err.Error()))
		}
	}
	f.Logger.Error("a Durable Task call failed", "method", method, "cause", err)
	return status.Error(codes.Internal, "the server could not finish this: its log has the cause")
}

package sidecar

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/taskhub"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

// deadlines notes how many of a request's deadlines were lifted.
type deadlines struct {
	*httptest.ResponseRecorder
	lifted int
}

func (d *deadlines) SetReadDeadline(t time.Time) error { return d.SetWriteDeadline(t) }

func (d *deadlines) SetWriteDeadline(t time.Time) error {
	if t.IsZero() {
		d.lifted++
	}
	return nil
}

func TestOnlyACallerWithTheRightGetsInAndLosesItsDeadlines(t *testing.T) {
	f := serve(t)
	front := New(Options{Service: f.service, Keys: auth.NewKeyring(sender, listener, manager), Logger: slog.New(slog.DiscardHandler)})
	defer front.Close()
	sign := func(key auth.Key, path string) string {
		return auth.Sign(key, "sb://localhost/"+path, clockx.Real().Now().Add(time.Hour))
	}
	for _, c := range []struct {
		token, method string
		want          codes.Code
	}{
		{"", "Hello", codes.Unauthenticated},
		{"Bearer any", "Hello", codes.Unauthenticated},
		{sign(auth.Key{Name: "m", Secret: "guess"}, ""), "Hello", codes.Unauthenticated},
		{sign(sender, ""), "Hello", codes.OK},
		{sign(sender, ""), "GetWorkItems", codes.PermissionDenied},
		{sign(sender, ""), "TerminateInstance", codes.PermissionDenied},
		{sign(listener, ""), "RaiseEvent", codes.PermissionDenied},
		{sign(listener, "$taskhubs/default"), "Hello", codes.OK},
		{sign(manager, "$taskhubs/other"), "Hello", codes.PermissionDenied},
		{sign(manager, "default"), "Hello", codes.PermissionDenied},
		{sign(manager, ""), "Hello", codes.OK},
	} {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, pathPrefix+c.method, nil)
		r.ProtoMajor, r.Header = 2, http.Header{"Content-Type": {"application/grpc"}, "Authorization": {c.token}}
		w := &deadlines{ResponseRecorder: httptest.NewRecorder()}
		front.ServeHTTP(w, r)
		if got := w.Header().Get("Grpc-Status"); got != strconv.Itoa(int(c.want)) || (w.lifted == 2) != (c.want == codes.OK) {
			t.Errorf("%s with %.60q: got status %s and %d lifted deadlines, want %v", c.method, c.token, got, w.lifted, c.want)
		}
	}
}

func TestAnIdleStreamEndsOnceItsTokenHasExpired(t *testing.T) {
	f := serve(t)
	err := f.hub.Work(t.Context(), &pb.GetWorkItemsRequest{}, func(*pb.WorkItem) error { return nil }, func() bool { return true })
	f.equal(errors.Is(err, taskhub.ErrExpired), true)
}

func TestOnlyTheManageRightReplacesALiveInstance(t *testing.T) {
	f := serve(t)
	replace := func(key auth.Key) codes.Code {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", auth.Sign(key, "sb://localhost/", clockx.Real().Now().Add(time.Hour)))
		policy := &pb.ReusePolicy{Replaceable: []pb.Status{pb.Status_PENDING, pb.Status_TERMINATED}}
		return status.Code(f.conn.Invoke(ctx, pathPrefix+"StartInstance", &pb.CreateInstanceRequest{Name: key.Name, InstanceId: "a", ReusePolicy: policy}, &pb.Empty{}))
	}
	f.equal([]any{replace(sender), replace(manager), replace(sender), f.get("a").Name}, []any{codes.OK, codes.OK, codes.PermissionDenied, "m"})
	check(f.hub.Terminate(t.Context(), "a", "", false))
	f.equal(replace(sender), codes.OK)
}

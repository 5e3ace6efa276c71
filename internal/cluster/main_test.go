package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/realtime"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is long, as it is used up only by a test that fails.
const patience = 30 * time.Second

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

// wantNoJoin tries again if the cause is another. Join reports its last attempt's,
// and on a busy machine that one may have timed out.
func wantNoJoin(t *testing.T, o Options, cause string) {
	t.Helper()
	for patient := within(t, patience); ; {
		n, err := Join(within(t, 2*callLimit), o)
		if err == nil {
			n.Close()
		}
		if err == nil || patient.Err() != nil || strings.Contains(err.Error(), cause) {
			wantError(t, err, cause)
			return
		}
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// newAuthority keeps the first that it is offered, as a shared store does.
func newAuthority() certs.Keeper {
	var once sync.Once
	var kept []byte
	return func(fresh []byte) ([]byte, error) {
		once.Do(func() { kept = fresh })
		return kept, nil
	}
}

func join(t *testing.T, o Options) *Node {
	t.Helper()
	n, err := Join(within(t, patience), o)
	check(t, err)
	t.Cleanup(n.Close)
	return n
}

// wantMembers looks again only when Changed says so, and thus tests that too.
func wantMembers(t *testing.T, viewer *Node, nodes ...*Node) {
	t.Helper()
	var want []string
	for _, n := range nodes {
		want = append(want, n.Self())
	}
	slices.Sort(want)
	for ctx := within(t, patience); !slices.Equal(viewer.Members(), want); {
		select {
		case <-viewer.Changed():
		case <-ctx.Done():
			t.Fatalf("%s has the members %v, want %v", viewer.Self(), viewer.Members(), want)
		}
	}
}

func wantConnected(t *testing.T, n *Node, want bool) {
	t.Helper()
	for ctx := within(t, patience); n.Connected() != want; _ = realtime.Sleep(ctx, 10*time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("%s: Connected stays %t", n.Self(), !want)
		}
	}
}

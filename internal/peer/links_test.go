package peer

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
)

// silent is a mesh whose other machines have lost their power.
type silent struct{ Mesh }

func (silent) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestNothingWaitsToReachANodeThatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		links := NewLinks(silent{})
		defer links.Close()
		replies := map[string]chan error{"gone": make(chan error, 1), "slow": make(chan error, 1)}
		for address, to := range replies {
			links.Send(address, Target{}, &command.Stats{}, func(r *command.Reply) { to <- r.Err })
		}
		links.StopDialing([]string{"slow"})
		synctest.Wait()
		if len(replies["gone"]) != 1 || len(replies["slow"]) != 0 || !errors.Is(<-replies["gone"], broker.ErrUnavailable) {
			t.Error("it did not refuse just what was for the node that is gone")
		}
	})
}

package interop

import (
	"fmt"
	"strings"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/peeklock/peeklock/server/servertest"
)

// On Linux, connections past the first 32 are served by a poller and workers that they share.
func TestEachOfACrowdOfClientsSendsAndReceives(t *testing.T) {
	t.Parallel()
	server := servertest.Start(t, orders)
	for i := range 40 {
		a := connectWithOptions(t, []string{server.ConnectionString, server.TLSConnectionString}[i%2], []sb.ClientOptions{{}, {TLSConfig: server.TLSConfig()}}[i%2])
		sent := message(fmt.Sprint(i))
		sent.Body = []byte(strings.Repeat("several frames ", 1+i/2%2*15_000))
		a.sendMessage(sent)
		r := a.receiver()
		m := a.next(r, fmt.Sprint(i), 1)
		equal(t, "the body is whole", string(m.Body) == string(sent.Body), true)
		check(t, r.CompleteMessage(a.ctx, m, nil))
		check(t, r.Close(a.ctx))
	}
}

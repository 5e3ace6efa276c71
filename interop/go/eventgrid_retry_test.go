package interop

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/peeklock/peeklock/internal/wire"
)

// serveGrid runs the binary with the test controls.
func serveGrid(t *testing.T, dir string) (*process, *grid) {
	t.Helper()
	p := launch(t, command(t, "serve", "--listen", "127.0.0.1:0", "--data", dir, "--dev"))
	p.wantReady()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}
	t.Cleanup(client.CloseIdleConnections)
	reply, err := client.Get("http://" + p.addr() + "/-/ca.pem")
	check(t, err)
	defer reply.Body.Close()
	pem, err := io.ReadAll(reply.Body)
	check(t, err)
	trust.RootCAs.AppendCertsFromPEM(pem)
	return p, &grid{t, p.addr(), client}
}

func (g *grid) advance(by string) error {
	_, err := g.call("POST", "/clock/advance", map[string]string{"by": by})
	return err
}

func TestEventGridKillDuringRetriesLosesNoEvent(t *testing.T) {
	t.Parallel()
	const count = 100
	dir := t.TempDir()
	p, g := serveGrid(t, dir)
	var healed atomic.Bool
	var retries atomic.Int64
	var arrived sync.Map
	g.create(gridSchema, func(r *http.Request, body []byte) int {
		var events []struct{ ID string }
		if healed.Load() && json.Unmarshal(body, &events) == nil {
			arrived.Store(events[0].ID, true)
			return http.StatusOK
		}
		// At the kill, some events wait for a retry, some are due, and this one is on the wire.
		if r.Header.Get("aeg-delivery-count") != "0" && retries.Add(1) == count/2 {
			p.kill()
		}
		return http.StatusInternalServerError
	})
	var ids []string
	for i := range count {
		ids = append(ids, strconv.Itoa(i))
	}
	g.publish(gridSchema, ids...)
	if g.advance("PT6H") == nil {
		t.Fatalf("the server outlived its retries, of which there were %d", retries.Load())
	}
	p.exitCode()

	healed.Store(true)
	_, g = serveGrid(t, dir)
	check(t, g.advance("PT12H"))
	for _, id := range ids {
		if _, ok := arrived.Load(id); !ok {
			t.Errorf("event %s was lost", id)
		}
	}
	var hook wire.GridSubscription
	g.show("", &hook)
	equal(t, "events left", hook.Pending+hook.InFlight+hook.Retrying+hook.DeadLetters, 0)
}

func TestEventGridDeadLettersAfterADayOfFailures(t *testing.T) {
	t.Parallel()
	_, g := serveGrid(t, t.TempDir())
	var attempts atomic.Int64
	g.create(gridSchema, func(*http.Request, []byte) int {
		attempts.Add(1)
		return http.StatusInternalServerError
	})
	_, err := g.call("POST", "/clock/freeze", nil) // so that the day is exact
	check(t, err)
	g.publish(gridSchema, "a")

	start := now()
	check(t, g.advance("PT24H"))
	t.Logf("%d attempts took %v of real time", attempts.Load(), now().Sub(start).Round(time.Millisecond))

	var dead wire.GridEvents
	g.show("/deadletters", &dead)
	equal(t, "dead letters", len(dead.Events), 1)
	letter := dead.Events[0]
	equal(t, "dead letter", []any{letter.ID, letter.Reason, letter.Deliveries, attempts.Load()}, []any{"a", "TimeToLiveExceeded", 11, int64(11)})
	var gaps []string
	last := letter.PublishTime
	for _, attempt := range letter.Attempts {
		equal(t, "status", attempt.Status, http.StatusInternalServerError)
		gaps, last = append(gaps, attempt.At.Sub(last).String()), attempt.At
	}
	equal(t, "waits", gaps, []string{"0s", "10s", "30s", "1m0s", "5m0s", "10m0s", "30m0s", "1h0m0s", "3h0m0s", "6h0m0s", "12h0m0s"})
}

package interop

import (
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"syscall"
	"testing"
)

// emulatorConnectionString is the one that Microsoft documents for its emulator.
const emulatorConnectionString = "Endpoint=sb://localhost;SharedAccessKeyName=RootManageSharedAccessKey;SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true;"

func (p *process) wantHealthy() {
	p.t.Helper()
	request, err := http.NewRequestWithContext(patient(p.t), http.MethodGet, "http://"+p.addr()+"/health", nil)
	check(p.t, err)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	check(p.t, err)
	defer response.Body.Close()
	equal(p.t, "status of /health", response.StatusCode, http.StatusOK)
}

func (a *app) wantRoundTrip() {
	a.t.Helper()
	a.send("ping")
	r := a.receiver()
	check(a.t, r.CompleteMessage(a.ctx, a.next(r, "ping", 1), nil))
}

func TestEmulatorConnectionStringWorksUnchanged(t *testing.T) {
	taken := func(why any) {
		if os.Getenv("CI") == "true" {
			t.Fatalf("a default port is taken: %v", why)
		}
		t.Skipf("NOT TESTED, because another program has a default port: %v", why)
	}
	// "localhost" may mean ::1 first, where the client must not find a stranger.
	if l, err := net.Listen("tcp", "[::1]:5672"); err == nil {
		l.Close()
	} else if errors.Is(err, syscall.EADDRINUSE) {
		taken(err)
	}
	p := launch(t, command(t, "serve", "--memory", "--queue", orders))
	if !p.becomesReady() {
		p.wantFailure(syscall.EADDRINUSE.Error())
		taken(p.stderr.String())
	}
	a := connect(t, emulatorConnectionString, orders)
	a.wantRoundTrip()
	a.close()
	p.stop(os.Interrupt)
}

func TestPrintedConnectionStringWorks(t *testing.T) {
	t.Parallel()
	p := serve(t, t.TempDir())
	p.wantHealthy()
	connect(t, p.connectionString, orders).wantRoundTrip()
}

func TestSignalStopsTheServerCleanlyWithClientsConnected(t *testing.T) {
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			p := serve(t, dir)
			plain, sessions := p.connect(orders), p.connect(carts)
			plain.send("locked")
			sessions.sendToSession("A", "held")
			r := plain.receiver()
			plain.next(r, "locked", 1)
			sessions.next(sessions.accept("A"), "held", 1)
			silent, err := net.Dial("tcp", p.addr())
			check(t, err)
			defer silent.Close()

			var waiting sync.WaitGroup
			waiting.Go(func() { _, _ = r.ReceiveMessages(plain.ctx, 1, nil) })
			waiting.Go(func() { _, _ = sessions.client.AcceptNextSessionForQueue(sessions.ctx, carts, nil) })
			p.wantHealthy()
			p.stop(signal)
			waiting.Wait()
			check(t, errors.Join(plain.ctx.Err(), sessions.ctx.Err())) // the stop ended their waits

			// The consumers did nothing wrong, so no delivery is counted against them.
			p = serve(t, dir)
			plain, sessions = p.connect(orders), p.connect(carts)
			plain.next(plain.receiver(), "locked", 1)
			sessions.next(sessions.accept("A"), "held", 1)
		})
	}
}

func TestSecondServerOnTheSameFolderIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := serve(t, dir)
	a := first.connect(orders)
	a.send("before")

	second := launch(t, serveCommand(t, dir))
	equal(t, "the second server became ready", second.becomesReady(), false)
	second.wantFailure("in use")
	second.wantFailure(dir)

	a.send("after")
	first.kill()
	a = serve(t, dir).connect(orders)
	a.peek(a.receiver(), "before", "after")
}

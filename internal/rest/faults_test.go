package rest

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/faults"
)

// A cut connection needs a socket, and is tested in package controls.

func (w *world) strike(f faults.Fault) {
	set := new(faults.Set)
	_, err := set.Add(f)
	w.equal(err, nil)
	w.front.(*front).Faults = set
}

func (w *world) lock(deliveryCount float64) (location string) {
	w.Helper()
	got := w.do(201, "POST /q/messages/head?timeout=0", "")
	w.equal(w.object(got, brokerHeader)["DeliveryCount"], deliveryCount)
	return got.Header().Get("Location")
}

func TestFaultsThatAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.strike(faults.Fault{Kind: faults.ServerBusy})
		w.do(503, "POST /q/messages", "refused")
		w.wantEmpty()

		start := now()
		w.strike(faults.Fault{Kind: faults.Delay, Delay: time.Minute, Count: 2})
		w.do(201, "POST /q/messages", "a")
		location := w.lock(1)
		w.equal(now().Sub(start), 2*time.Minute)
		w.do(200, "POST "+location, "") // the delay took none of the lock

		w.strike(faults.Fault{Kind: faults.LostLock})
		w.do(404, "POST "+location, "")
		w.strike(faults.Fault{Kind: faults.LostCompletion})
		w.do(200, "DELETE "+w.lock(2), "")
		w.wantEmpty()
		w.clock.Advance(time.Minute)
		w.lock(3)
	})
}

func TestLockOutlastsALongFreezeAndRenewsForItsWholeTime(t *testing.T) {
	inWorld(t, func(w *world) {
		w.put(broker.Message{})
		w.clock.Freeze()
		location := w.lock(1)
		for range 2 {
			_ = clockx.SleepUntil(context.Background(), clockx.Real(), now().Add(72*time.Hour))
			renewed := w.object(w.do(200, "POST "+location, ""), brokerHeader)
			w.equal(renewed["LockedUntilUtc"], now().Add(time.Minute).UTC().Format(http.TimeFormat))
		}
		w.clock.Resume()
		w.do(200, "DELETE "+location, "")
	})
}

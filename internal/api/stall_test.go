package api

import (
	"context"
	"fmt"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestAnEntityThatDoesNotAnswerHidesNoOtherFromTheList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := serve(t, Options{})
		for i := range 200 {
			must(f.api.Namespace.CreateQueue(t.Context(), fmt.Sprint("q", i), broker.QueueConfig{}))
		}
		hold := f.disk.HoldCommits()
		defer hold.Release()
		go f.call("POST /messages?path=q0", `{"messages":[{}]}`)
		<-hold.Entered()
		var silent []string
		for _, e := range ask[wire.EntityList](f, "GET /entities?limit=200", "").Entities {
			if e.Unavailable {
				silent = append(silent, e.Path)
			}
		}
		f.equal(silent, []string{"q0"})
	})
}

func TestWhatIsDestroyedIsLoggedEvenIfItsCallerLeaves(t *testing.T) {
	for line, logged := range map[string]string{"POST /purge?path=q": "an operator purged messages", "DELETE /entity?path=q": "an entity was deleted"} {
		synctest.Test(t, func(t *testing.T) {
			f := serve(t, Options{})
			f.create("queue", "q", "")
			f.send("q", "{}")
			hold := f.disk.HoldCommits()
			ctx, leave := context.WithCancel(t.Context())
			go f.api.ServeHTTP(httptest.NewRecorder(), request(ctx, line, ""))
			<-hold.Entered()
			leave()
			synctest.Wait()
			hold.Release()
			synctest.Wait()
			f.mentions(f.log.String(), logged)
		})
	}
}

package eventgrid_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/wire"
)

func TestPullDelivery(t *testing.T) {
	dir := t.TempDir()
	inWorld(t, wire.GridTopicSettings{Kind: "namespace"}, func(w *world) {
		check(w.orders().Declare(w.ctx, "sub", []byte(`{"deliveryConfiguration": {"deliveryMode": "Queue", "queue": {"maxDeliveryCount": 2, "eventTimeToLive": "PT1H",
			"deadLetterDestinationWithResourceIdentity": {"identity": {"type": "SystemAssigned"},
			"deadLetterDestination": {"endpointType": "Folder", "properties": {"path": `+strconv.Quote(dir)+`}}}}}}`)))
		w.publish("acknowledged", "rejected", "released", "renewed", "forgotten")
		s := w.sub()
		got := must(s.Receive(w.ctx, 4))
		token := func(i int) []string { return []string{got[i].LockToken} }

		errs := must(s.Acknowledge(w.ctx, []string{"junk", got[0].LockToken, "00000000-0000-0000-0000-000000000000"}))
		w.want(errs, []error{eventgrid.ErrBadToken, nil, eventgrid.ErrBadToken})
		w.want(errors.Is(must(s.Acknowledge(w.ctx, token(0)))[0], broker.ErrMessageLockLost), true)
		w.want(must(s.Reject(w.ctx, token(1))), "[<nil>]")
		w.wantWords(errorOf(s.Release(w.ctx, token(2), 5)), "releaseDelayInSeconds")
		w.want(must(s.Release(w.ctx, token(2), 60)), "[<nil>]")
		pass(59 * time.Second)
		w.want(must(s.Renew(w.ctx, token(3))), "[<nil>]")
		pass(2 * time.Second)
		w.want(must(s.Acknowledge(w.ctx, token(3))), "[<nil>]")

		again := must(s.Receive(w.ctx, 1))[0]
		w.wantWords(again.Event, `"released"`)
		w.want(again.DeliveryCount, 2)
		pass(time.Hour)
		w.wantDead("rejected Rejected 1, released MaxDeliveryAttemptsExceeded 2, forgotten TimeToLiveExceeded 0")
		files := must(filepath.Glob(filepath.Join(dir, "peeklock/orders/sub/2000/1/1/0/*.json")))
		w.want(len(files), 3)
		w.wantWords(must(os.ReadFile(files[0])), `[{"deadletterProperties":{"deadletterreason":`, `"event":{"id":`)
		w.wantWords(errorOf(s.Receive(w.ctx, 101)), "maxEvents")
	})
}

func TestAPushSubscriptionCannotBePulled(t *testing.T) {
	withTopic(t, func(w *world) {
		w.subscribe(hook("", ""))
		w.wantWords(errorOf(w.sub().Receive(w.ctx, 1)), "pushes its events")
	})
}

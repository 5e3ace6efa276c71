package interop

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

// sessionsOf returns the ids on all pages, sorted.
func (a *app) sessionsOf(pager *runtime.Pager[sb.ListSessionsResponse]) (ids []string) {
	a.t.Helper()
	for pager.More() {
		page, err := pager.NextPage(a.ctx)
		check(a.t, err)
		ids = append(ids, page.Sessions...)
	}
	slices.Sort(ids)
	return ids
}

func TestSessionsWithMessagesOrStateAreListedAcrossPages(t *testing.T) {
	f := setUp(t, withSessions)
	equal(t, "sessions", f.sessionsOf(f.client.NewListSessionsForQueuePager(f.queue, nil)), nil)
	var want []string
	for i := range 120 {
		want = append(want, fmt.Sprintf("session-%03d", i))
		f.sendToSession(want[i], want[i])
	}
	check(t, f.accept("state only").SetSessionState(f.ctx, []byte("state"), nil))
	equal(t, "sessions", f.sessionsOf(f.client.NewListSessionsForQueuePager(f.queue, nil)), append(want, "state only"))
}

func TestSessionsAreListedByWhenTheirStateWasSet(t *testing.T) {
	f := setUp(t, withSessions)
	check(t, f.accept("old").SetSessionState(f.ctx, []byte("state"), nil))
	f.advance(2 * time.Hour)
	check(t, f.accept("new").SetSessionState(f.ctx, []byte("state"), nil))
	f.sendToSession("no state", "a")
	lastHour := &sb.ListSessionsOptions{SessionStateUpdatedAfter: new(now().Add(-time.Hour))}
	equal(t, "sessions", f.sessionsOf(f.client.NewListSessionsForQueuePager(f.queue, lastHour)), []string{"new"})
}

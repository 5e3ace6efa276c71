package gridhttp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

type received struct {
	BrokerProperties struct {
		LockToken     string
		DeliveryCount int
	}
	Event json.RawMessage
}

func (w *world) receive(query string) []received {
	w.Helper()
	var body struct{ Value []received }
	w.equal(json.Unmarshal([]byte(w.ok(audit+"receive"+query, "", withKey)), &body), nil)
	return body.Value
}

// settle returns "ok" or the code of the failure for each token.
func (w *world) settle(action string, tokens ...string) (results []string) {
	w.Helper()
	text, _ := json.Marshal(map[string]any{"lockTokens": tokens})
	var body struct {
		SucceededLockTokens []string
		FailedLockTokens    []failedToken
	}
	w.equal(json.Unmarshal([]byte(w.ok(audit+action, string(text), withKey)), &body), nil)
	w.equal(body.SucceededLockTokens != nil && body.FailedLockTokens != nil, true) // SDKs fail on null
	byToken := map[string]string{}
	for _, token := range body.SucceededLockTokens {
		byToken[token] = "ok"
	}
	for _, failed := range body.FailedLockTokens {
		byToken[failed.LockToken] = failed.Error.Code
	}
	for _, token := range tokens {
		results = append(results, byToken[token])
	}
	return results
}

func TestReceiveWaitsOnlyWhileThereIsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		for query, wait := range map[string]time.Duration{"": time.Minute, "?maxWaitTime=10": 10 * time.Second} {
			start := now()
			w.equal(w.ok(audit+"receive"+query, "", withKey), `{"value":[]}`)
			w.equal(now().Sub(start), wait)
		}
		start := now()
		go func() {
			pass(3 * time.Second)
			w.serve(request(toPull, batch(cloudEvent, 3), withKey, asBatch))
		}()
		w.equal(len(w.receive("")), 1)
		w.equal(len(w.receive("?maxEvents=100")), 2)
		w.equal(now().Sub(start), 3*time.Second)
	})
}

func TestReceiverThatHangsUpTakesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, hangUp := context.WithCancel(w.Context())
		go func() {
			pass(time.Second)
			hangUp()
		}()
		w.refused("503 ServiceUnavailable", request(audit+"receive", "", withKey).WithContext(ctx))
		w.ok(toPull, cloudEvent, withKey, asOne)
		w.equal(w.receive("")[0].BrokerProperties.DeliveryCount, 1)
	})
}

func TestEachTokenSucceedsOrFailsAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, action := range []string{"acknowledge", "reject", "renewLock", "release"} {
			w.ok(toPull, batch(cloudEvent, 2), withKey, asBatch)
			got := w.receive("?maxEvents=2")
			spent, good := got[0].BrokerProperties.LockToken, got[1].BrokerProperties.LockToken
			w.equal(w.settle("acknowledge", spent), []string{"ok"})
			w.equal(w.settle(action, spent, "<junk>", good), []string{"TokenLost", "BadToken", "ok"})
		}
		described, err := w.topic("pull").Subscriptions()[0].Describe(w.Context())
		w.equal(err, nil)
		w.equal([]int{described.DeadLetters, described.InFlight, described.Pending}, []int{1, 1, 1})
	})
}

func TestEventReturnsAfterItsDelayOrItsLock(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ok(toPull, cloudEvent, withKey, asOne)
		held := w.receive("")[0].BrokerProperties
		for _, c := range []struct {
			action string
			wait   time.Duration
		}{{"release", 0}, {"release?releaseDelayInSeconds=10", 10 * time.Second}, {"renewLock", time.Minute}} {
			pass(30 * time.Second)
			start := now()
			w.equal(w.settle(c.action, held.LockToken), []string{"ok"})
			again := w.receive("?maxWaitTime=120")[0].BrokerProperties
			w.equal([]any{now().Sub(start), again.DeliveryCount}, []any{c.wait, held.DeliveryCount + 1})
			held = again
		}
	})
}

func TestPullRefusals(t *testing.T) {
	inWorld(t, func(w *world) {
		tokens := func(n int) string { return fmt.Sprintf(`{"lockTokens":%s}`, batch(`"t"`, n)) }
		for _, c := range []struct{ action, body, want string }{
			{"receive?maxEvents=0", "", "400 BadRequest: "},
			{"receive?maxEvents=101", "", "400 BadRequest: "},
			{"receive?maxEvents=many", "", "400 BadRequest: maxEvents"},
			{"receive?maxWaitTime=9", "", "400 BadRequest: maxWaitTime"},
			{"receive?maxWaitTime=121", "", "400 BadRequest: maxWaitTime"},
			{"release?releaseDelayInSeconds=5", tokens(1), "400 BadRequest: "},
			{"acknowledge", tokens(0), "400 BadRequest: "},
			{"acknowledge", tokens(101), "400 BadRequest: "},
			{"acknowledge", `["t"]`, "400 BadRequest/InputJsonInvalid: "},
			{"acknowledge", strings.Repeat(" ", maxTokensBody+1), "413 "},
		} {
			w.refused(c.want, request(audit+c.action, c.body, withKey))
		}
		w.refused("404 NotFound", request("POST /topics/pull/eventsubscriptions/missing:receive", "", withKey))
	})
}

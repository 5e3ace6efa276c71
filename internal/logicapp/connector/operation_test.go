package connector

import (
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
)

func (f form) complete(token string) string {
	return f.step("complete*MessageV2", "delete messages/complete", "lockToken", token)
}

func (f form) onSession() string {
	if f.managed {
		return f.step("", "get messages/head/peek", "sessionId", "Next Available")
	}
	return f.step("onSingleNewMessageFrom*Session", "")
}

// settleInSession takes the built-in form's verb, and an expression for the message.
func (f form) settleInSession(verb, message string) string {
	if f.managed {
		route := either(verb == "complete", "delete", "post") + " messages/" + strings.ToLower(verb)
		return f.step("", route, "lockToken", "@"+message+".LockToken", "sessionId", "@"+message+".SessionId")
	}
	return builtIn(verb+"MessageInSession", "messageId", "@"+message+".messageId")
}

const sessionID = "@triggerBody()?['sessionId']"

func (f form) onHeldSession(operation, method, end string) string {
	if f.managed {
		return f.step("", method+" sessions/@{encodeURIComponent(triggerBody()?['SessionId'])}/"+end)
	}
	return f.step(operation, "", "sessionId", sessionID)
}

func (f form) closeSession() string { return f.onHeldSession("close*Session", "delete", "close") }

func TestCompleteAfterRenewals(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.run(r.peekLock(), wait(50), r.step("renewLock*MessageV2", "post messages/renewlock", "lockToken", token), wait(50), r.complete(token))
		r.send("a")
		r.pass(2 * time.Minute)
		r.want("left", r.bodies(r.in()), "")
		r.want("runs", r.workflow().Ended, "{0 0 1 0 0 0}")
		r.want("held", len(r.connectors.held.all)+len(r.connectors.held.byRun)+len(r.connectors.held.byToken), 1) // the waiting trigger's
	})
}

func TestALostLockFailsTheAction(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.run(r.peekLock()+oneRun, wait(61), r.complete(token))
		r.send("a")
		r.pass(70 * time.Second)
		r.wantMention(r.failures(), "MessageLockLost")
		r.want("left", r.bodies(r.in()), "a")
	})
}

func TestAbandonAndDeadLetter(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		count := either(r.managed, "int(triggerBody().Properties.DeliveryCount)", "triggerBody().deliveryCount")
		r.run(r.peekLock(), r.tell(count), `"type": "If", "expression": "@less(`+count+`, 3)",
			"actions": `+chain("Y", r.step("abandon*MessageV2", "post messages/abandon", "lockToken", token))+`,
			"else": {"actions": `+chain("N", r.step("deadLetter*MessageV2", "post messages/deadletter", "lockToken", token, "deadLetterReason", "Bad", "deadLetterErrorDescription", "thrice"))+"}")
		r.send("a")
		r.want("deliveries", r.bodies(r.out()), "1 2 3")
		dead := r.peek(r.in().DeadLetters())[0]
		r.want("why", dead.DeadLetterReason+" "+dead.DeadLetterDescription, "Bad thrice")
	})
}

func TestDeferAndFetch(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.run(r.peekLock(), r.step("defer*MessageV2", "post messages/defer", "lockToken", token), wait(300),
			r.step("getDeferredMessageFrom*V2", "get messages/defer", "sequenceNumber", "@triggerBody().sequenceNumber"),
			r.tell(r.content("body('A2')")), r.complete("@body('A2').lockToken"))
		r.send("a")
		r.want("state", r.peek(r.in())[0].State, broker.StateDeferred)
		r.pass(5 * time.Minute)
		r.want("fetched, and left", r.bodies(r.out())+"/"+r.bodies(r.in()), "a/")
	})
}

func TestGetMessages(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(false)
		r.send("a", "b", "c")
		r.run(onRequest, r.step("getMessagesFrom*V2", "get messages/batch/peek", "maxMessages|maxMessageCount", 2),
			r.tell("length(body('A0'))"), forEach("@body('A0')", r.complete("@item().lockToken")))
		for range 3 {
			r.fire("")
		}
		r.want("sizes, and left", r.bodies(r.out())+"/"+r.bodies(r.in()), "2 1 0/")
	})
}

func TestAConvoyTakesItsSessionInOrder(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(true)
		r.run(r.onSession(), r.tell(r.content("triggerBody()")), r.settleInSession("complete", "triggerBody()"),
			wait(50), r.onHeldSession("renew*Session", "post", "renewlock"), wait(50),
			r.step("getMessagesFrom*Session", "get messages/batch/peek", "sessionId", sessionID),
			forEach("@body('A5')", r.tell(r.content("item()")), r.settleInSession("complete", "item()")), r.closeSession())
		r.send("x/1%:a", "x/1%:b")
		r.send("y:c", "x/1%:b")
		r.pass(2 * time.Minute)
		r.want("order", r.bodies(r.out()), "a c b b")
		r.want("runs", r.workflow().Ended, "{0 0 2 0 0 0}")
		r.want("left", r.bodies(r.in()), "")
	})
}

func TestSettlementsInASession(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(true)
		next := r.step("getMessagesFrom*Session", "get messages/batch/peek", "sessionId", sessionID)
		r.run(r.onSession(), r.settleInSession("abandon", "triggerBody()"), next, r.settleInSession("defer", "body('A1')[0]"),
			r.step("getDeferredMessageFrom*Session", "get messages/defer", "sessionId", sessionID, "sequenceNumber", "@triggerBody().sequenceNumber"),
			r.settleInSession("deadLetter", "body('A3')"))
		r.send("x:a")
		r.want("dead", r.bodies(r.in().DeadLetters()), "a")
		must(r.in().AcceptSession(r.Context(), "x")) // the run's end has freed it
	})
}

func TestASessionWithAnUnsettledMessageIsLeftToExpire(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(true)
		r.run(r.step("onNewMessagesFrom*Session", "")+split, r.tell("triggerBody().deliveryCount"))
		r.send("x:a")
		r.want("at once", r.bodies(r.out()), "1")
		r.pass(time.Minute)
		r.want("later", r.bodies(r.out()), "1 2")
	})
}

func TestARunThatLostItsSessionLeavesItsSuccessorAlone(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(true)
		r.run(r.onSession(), r.settleInSession("complete", "triggerBody()"), wait(70), r.closeSession())
		r.send("x:a", "x:b", "x:c")
		r.pass(80 * time.Second)
		r.want("left", r.bodies(r.in()), "c")
		r.want("runs", r.workflow().Ended, "{0 0 1 0 0 0}")
	})
}

func TestATriggerOnANamedSession(t *testing.T) {
	inEachForm(t, func(r *rig) {
		r.create(true)
		r.run(r.step("onSingleNewMessageFrom*Session", "get messages/head/peek", "sessionId", "x"), wait(40), r.tell(r.content("triggerBody()")), r.settleInSession("complete", "triggerBody()"))
		r.pass(110 * time.Second)
		r.send("y:a", "x:b", "x:c")
		r.pass(45 * time.Second)
		r.want("one at a time", r.bodies(r.out()), "b")
		r.pass(45 * time.Second)
		r.want("sent, and left", r.bodies(r.out())+"/"+r.bodies(r.in()), "b c/a")
	})
}

func TestAnActionAcquiresASessionOnlyIfItMay(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(true)
		r.send("x:a")
		r.run(onRequest, r.step("getMessagesFrom*Session", "", "sessionId", "x", "acquireNewSession", "@triggerBody()"), r.settleInSession("complete", "body('A0')[0]"))
		r.fire("false")
		r.wantMention(r.failures(), "acquireNewSession")
		r.fire("true")
		r.want("left", r.bodies(r.in()), "")
	})
}

func TestASessionTriggerSaysWhenThereAreNoSessions(t *testing.T) {
	inBubble(t, form{}, func(r *rig) {
		r.create(false)
		r.run(r.onSession())
		r.wantMention(r.workflow().Trigger.Problem, "has no sessions")
	})
}

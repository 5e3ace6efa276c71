package interop

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	sb "github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

// outcome is what a client knows about a call that it has made.
type outcome int

const (
	unknown outcome = iota + 1
	done
	refused
)

// send is one call, whose messages are stored all or none.
type send struct {
	ids     []string
	outcome outcome

	// previous is the same sender's last confirmed call, which was stored before
	// this one began.
	previous *send
}

// ledger is all that clients were told, to be held against what a queue holds
// after its faults. It is safe for concurrent use.
type ledger struct {
	bodySize int

	mu          sync.Mutex
	sends       map[string]*send
	completions map[string]outcome
	numbers     map[int64]string
	faults      []string
	frozen      bool
}

func newLedger(bodySize int) *ledger {
	return &ledger{bodySize: bodySize, sends: map[string]*send{}, completions: map[string]outcome{}, numbers: map[int64]string{}}
}

// bodyOf is the body that belongs to an id. It does not compress.
func bodyOf(id string, size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(id))).Read(body)
	return body
}

// beginSend makes up n messages. Their fate is unknown until endSend.
func (l *ledger) beginSend(n int, previous *send) *send {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &send{outcome: unknown, previous: previous}
	for range n {
		id := fmt.Sprint("m", len(l.sends))
		s.ids, l.sends[id] = append(s.ids, id), s
	}
	return s
}

func (l *ledger) endSend(s *send, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o == refused && s.outcome == done {
		l.fault("%s was refused and delivered", s.ids[0])
	}
	if o == refused || o == done && !l.frozen {
		s.outcome = o
	}
}

// completing notes a completion: as unknown before the call, and as done after it.
func (l *ledger) completing(id string, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o == unknown || !l.frozen {
		l.completions[id] = o
	}
}

// freeze makes this a ledger for a copy taken from now on, which need not hold
// what is confirmed later.
func (l *ledger) freeze() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen = true
}

// delivered notes a delivery. That confirms its send too: nothing is handed out
// before it is stored.
func (l *ledger) delivered(m *sb.ReceivedMessage) {
	l.mu.Lock()
	defer l.mu.Unlock()
	id := m.MessageID
	switch s := l.sends[id]; {
	case s == nil || !bytes.Equal(m.Body, bodyOf(id, l.bodySize)):
		l.fault("%s was invented or altered", id)
	case s.outcome == refused:
		l.fault("%s was refused and delivered", id)
	case l.completions[id] == done:
		l.fault("%s was completed and came back", id)
	case !l.frozen:
		s.outcome = done
	}
	if other, used := l.numbers[*m.SequenceNumber]; used && other != id {
		l.fault("%s has the sequence number of %s", id, other)
	}
	l.numbers[*m.SequenceNumber] = id
}

func (l *ledger) fault(format string, args ...any) {
	l.faults = append(l.faults, fmt.Sprintf(format, args...))
}

// audit takes all that was left in the queue, and returns every broken promise.
// The load must have ended.
func (l *ledger) audit(left []*sb.ReceivedMessage) []string {
	l.frozen = false
	found := map[string]bool{}
	for _, m := range left {
		l.delivered(m)
		if found[m.MessageID] {
			l.fault("%s is stored twice", m.MessageID)
		}
		found[m.MessageID] = true
	}
	for _, s := range l.sends {
		for ; s.outcome == done && s.previous != nil && s.previous.outcome != done; s = s.previous {
			s.previous.outcome = done
		}
	}
	for id, s := range l.sends {
		if _, mayBeCompleted := l.completions[id]; s.outcome == done && !found[id] && !mayBeCompleted {
			l.fault("%s was lost", id)
		}
	}
	slices.Sort(l.faults)
	return l.faults
}

func (l *ledger) String() string {
	sends, completions := map[outcome]int{}, map[outcome]int{}
	for _, s := range l.sends {
		sends[s.outcome]++
	}
	for _, o := range l.completions {
		completions[o]++
	}
	return fmt.Sprintf("messages sent: %d done, %d refused, %d unknown; completions: %d done, %d unknown",
		sends[done], sends[refused], sends[unknown], completions[done], completions[unknown])
}

func TestLedgerCatchesEachBrokenPromise(t *testing.T) {
	const size = 8
	stored := func(id string, number int64) *sb.ReceivedMessage {
		return &sb.ReceivedMessage{MessageID: id, Body: bodyOf(id, size), SequenceNumber: &number}
	}
	altered := stored("m0", 1)
	altered.Body[0]++
	type left = []*sb.ReceivedMessage
	for want, messages := range map[string]left{
		"":                                 {stored("m0", 1)},
		"m0 was lost":                      {},
		"m0 is stored twice":               {stored("m0", 1), stored("m0", 2)},
		"m0 was invented or altered":       {altered},
		"x was invented or altered":        {stored("m0", 1), stored("x", 2)},
		"m1 was refused and delivered":     {stored("m0", 1), stored("m1", 2)},
		"m2 was completed and came back":   {stored("m0", 1), stored("m2", 2)},
		"m3 has the sequence number of m0": {stored("m0", 1), stored("m3", 1)},
		"m3 was lost":                      {stored("m0", 1), stored("m4", 2), stored("m5", 3)},
		"m5 was lost":                      {stored("m0", 1), stored("m3", 2), stored("m4", 3)},
	} {
		l := newLedger(size)
		l.endSend(l.beginSend(1, nil), done)    // m0
		l.endSend(l.beginSend(1, nil), refused) // m1
		l.endSend(l.beginSend(1, nil), done)    // m2
		l.completing("m2", done)
		l.freeze()
		late := l.beginSend(1, nil) // m3
		l.endSend(late, done)
		l.beginSend(2, late) // m4 and m5
		equal(t, "faults", strings.Join(l.audit(messages), "; "), want)
	}
}

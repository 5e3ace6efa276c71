package stress

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/peeklock/peeklock/broker"
)

// ledger holds what the clients of a traffic storm sent, and what turned up where.
type ledger struct {
	mu       sync.Mutex
	deeds    []*deed
	arrivals map[string]map[string][]arrival // by message, then by place
	seen     tally
}

// deed is a send or a transaction.
type deed struct {
	kind      string
	parcels   []parcel
	completes []string // jobs
	err       error
}

// parcel is one message of a deed.
type parcel struct {
	name   string
	places []string // where it must turn up, once in each
	stream string   // those of one stream must keep their order; empty for none
}

// arrival is a message's place in a queue. A redelivery is the same arrival again.
type arrival struct {
	queue  string
	number int64 // zero for a job that a transaction completed
}

func newLedger(seen tally) *ledger {
	return &ledger{arrivals: map[string]map[string][]arrival{}, seen: seen}
}

func (l *ledger) note(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen[what]++
}

func (l *ledger) record(d *deed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.deeds = append(l.deeds, d)
}

func (l *ledger) arrive(place, name string, a arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.arrivals[name] == nil {
		l.arrivals[name] = map[string][]arrival{}
	}
	if !slices.Contains(l.arrivals[name][place], a) {
		l.arrivals[name][place] = append(l.arrivals[name][place], a)
	}
}

// happened takes a deed in doubt to have happened if any trace of it was found.
func (l *ledger) happened(d *deed) bool {
	return d.err == nil || errors.Is(d.err, broker.ErrOutcomeUnknown) &&
		slices.ContainsFunc(d.parcels, func(p parcel) bool { return l.arrivals[p.name] != nil })
}

// audit returns the first breach of each promise. Messages need not have reached the lost places.
func (l *ledger) audit(lost []string) []error {
	breaches := map[string]error{}
	breach := func(promise, format string, args ...any) {
		if breaches[promise] == nil {
			breaches[promise] = fmt.Errorf("%s: %s", promise, fmt.Sprintf(format, args...))
		}
	}
	// A job's end is its completion by a transaction, or else its arrival when the storm is over.
	for i, d := range l.deeds {
		for _, job := range d.completes {
			if l.happened(d) {
				l.arrive(jobs, job, arrival{queue: fmt.Sprint("transaction ", i)})
			}
		}
	}
	for _, d := range l.deeds {
		l.seen.count(d.kind+" carried out", d.err == nil)
		l.seen.count(d.kind+" in doubt", errors.Is(d.err, broker.ErrOutcomeUnknown))
		l.seen.count(d.kind+" refused", d.err != nil && !errors.Is(d.err, broker.ErrOutcomeUnknown))
		for _, p := range d.parcels {
			l.auditParcel(d, p, lost, breach)
		}
	}
	l.auditOrder(breach)
	return slices.Collect(maps.Values(breaches))
}

type objection func(promise, format string, args ...any)

func (l *ledger) auditParcel(d *deed, p parcel, lost []string, breach objection) {
	whole, happened := "a "+d.kind+" is whole or absent", l.happened(d)
	for place, arrivals := range l.arrivals[p.name] {
		l.seen["arrived in "+place]++
		switch {
		case !happened:
			breach(whole, "%s is in %s, though its sender was told %q", p.name, place, d.err)
		case !slices.Contains(p.places, place):
			breach("a message goes only where it should", "%s is in %s, which is not among %q", p.name, place, p.places)
		case len(arrivals) > 1:
			breach("a message arrives once", "%s is in %s as %v", p.name, place, arrivals)
		}
	}
	for _, place := range p.places {
		switch {
		case !happened || l.arrivals[p.name][place] != nil || slices.Contains(lost, place):
		case place == jobs && d.completes == nil:
			breach("a transaction is whole or absent", "job %s is gone, and no transaction that happened completed it", p.name)
		default:
			breach(whole, "%s never reached %s, and its sender's error was %v", p.name, place, d.err)
		}
	}
}

// auditOrder relies on each goroutine's deeds being recorded in its own order.
func (l *ledger) auditOrder(breach objection) {
	type lane struct{ stream, queue string }
	last := map[lane]int64{}
	for _, d := range l.deeds {
		for _, p := range d.parcels {
			for _, a := range slices.Concat(slices.Collect(maps.Values(l.arrivals[p.name]))...) {
				if p.stream == "" || a.number == 0 {
					continue
				}
				before := last[lane{p.stream, a.queue}]
				if before >= a.number {
					breach("messages keep their order", "%s is number %d in %s, and an earlier one is %d", p.name, a.number, a.queue, before)
				}
				l.seen.count("pairs in order", before != 0)
				last[lane{p.stream, a.queue}] = a.number
			}
		}
	}
}

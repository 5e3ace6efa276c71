package api

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/manage"
	"github.com/peeklock/peeklock/internal/wire"
)

// A reading asks every entity for its figures. That of a large namespace is
// shared for a moment, unless this API or a test has changed something since it began.
const (
	sharedAbove = 500 // entities
	sharedFor   = time.Second
	maxListed   = 10_000
	answerTime  = 5 * time.Second // after which an entity is listed as unavailable
)

type readings struct {
	turn    chan struct{} // held while last is read or replaced
	last    *reading
	changes atomic.Uint64
}

// reading never changes once it is made.
type reading struct {
	rows    []row // in name order
	now     time.Time
	changes uint64
	expires time.Time // by the system's clock
}

type row struct {
	wire.Summary
	root, folded string // the queue's or topic's name, and the path, in lower case
}

func (r *readings) outdate() { r.changes.Add(1) }

// changes counts what has been done through the API and the test controls.
func (a *api) changes() uint64 {
	if a.Steered == nil {
		return a.readings.changes.Load()
	}
	return a.readings.changes.Load() + a.Steered()
}

func (a *api) reading(ctx context.Context) (*reading, error) {
	r := &a.readings
	wanted := a.changes()
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if last := r.last; last != nil && last.changes >= wanted && clockx.Real().Now().Before(last.expires) {
		return last, nil
	}
	fresh := &reading{changes: a.changes(), now: a.Namespace.Clock().Now().UTC()}
	patience, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	reports, err := a.plumbing.Examine(patience) // one entity's trouble must not hide the others
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	fresh.rows = a.rows(reports, err != nil)
	if r.last, fresh.expires = nil, clockx.Real().Now().Add(sharedFor); len(fresh.rows) > sharedAbove {
		r.last = fresh
	}
	return fresh, nil
}

func (a *api) rows(reports []command.Report, incomplete bool) []row {
	byName := make(map[[2]string]*command.Report, len(reports))
	for i, r := range reports {
		byName[[2]string{r.Entity, r.Subscription}] = &reports[i]
	}
	rows := make([]row, 0, len(reports))
	add := func(e manage.Entity, root, subscription string) {
		report := byName[[2]string{root, subscription}]
		s := summaryOf(e, cmp.Or(report, &command.Report{}))
		s.Unavailable = report == nil && incomplete // or else it is newer than the reading
		rows = append(rows, row{s, strings.ToLower(root), strings.ToLower(s.Path)})
	}
	for _, e := range a.Manager.Queues() {
		add(e, e.Name, "")
	}
	for _, topic := range a.Manager.Topics() {
		add(topic, topic.Name, "")
		subscriptions, _ := a.Manager.Subscriptions(topic.Name) // none if it has just been deleted
		for _, e := range subscriptions {
			add(e, topic.Name, e.Name)
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Or(cmp.Compare(a.root, b.root), cmp.Compare(a.folded, b.folded)) })
	return rows
}

func summaryOf(e manage.Entity, r *command.Report) wire.Summary {
	s := r.Stats
	f := wire.Figures{
		Counts: wire.Counts{
			Active: s.Active, Locked: s.Locked, Delayed: s.Delayed, Deferred: s.Deferred, Scheduled: s.Scheduled,
			Dead: s.DeadLetters.Total(), Transferring: s.Transfers, TransferDead: s.TransferDeadLetters.Total(),
		},
		Totals:      wire.Totals{Arrived: r.Arrived, Completed: r.Completed, Retried: r.Retried, LockExpiries: r.LockExpiries},
		SizeInBytes: s.SizeInBytes, Receivers: r.Receivers, Oldest: r.Oldest.UTC(),
	}
	for _, n := range r.DeadLettered {
		f.Totals.DeadLettered += n
	}
	return wire.Summary{Path: e.Path(), Kind: string(e.Kind), Status: e.Status(), Sessions: e.RequiresSession, Figures: f}
}

// orders put the most first. The rows start in name order.
var orders = map[string]func(a, b *row) int{
	"name":   nil,
	"active": func(a, b *row) int { return b.Counts.Active - a.Counts.Active },
	"dead":   func(a, b *row) int { return b.Counts.Dead - a.Counts.Dead },
	"oldest": func(a, b *row) int { return compareAges(a.Oldest, b.Oldest) },
}

// compareAges puts the earlier time first, and none last.
func compareAges(a, b time.Time) int {
	if a.IsZero() || b.IsZero() {
		return b.Compare(a)
	}
	return a.Compare(b)
}

func (c *call) entities() (list wire.EntityList, err error) {
	skip, limit := c.page(maxListed)
	search, kind, topic := strings.ToLower(c.query.Get("search")), c.query.Get("kind"), strings.ToLower(c.query.Get("topic"))
	order, known := orders[cmp.Or(c.query.Get("sort"), "name")]
	if !known {
		return list, wire.Invalid("sort: %.40q is unknown: use name, active, dead or oldest", c.query.Get("sort"))
	}
	if kind != "" {
		_, err = kindOf(kind)
	}
	if topic != "" && err == nil {
		_, err = c.Namespace.Topic(c.query.Get("topic"))
	}
	if err = cmp.Or(c.fault, err); err != nil {
		return list, err
	}
	reading, err := c.reading(c.ctx)
	if err != nil {
		return list, err
	}
	var found []*row
	for i := range reading.rows {
		r := &reading.rows[i]
		if (kind == "" || r.Kind == kind) && (topic == "" || r.root == topic && r.folded != topic) && strings.Contains(r.folded, search) {
			found = append(found, r)
		}
	}
	list = wire.EntityList{Now: reading.now, Total: len(found), Sum: sum(found), Entities: []wire.Summary{}}
	if order != nil {
		slices.SortStableFunc(found, order)
	}
	for _, r := range found[min(skip, len(found)):min(skip+limit, len(found))] {
		list.Entities = append(list.Entities, r.Summary)
	}
	return list, nil
}

// sum adds up rows that are in name order.
func sum(rows []*row) (sum wire.Figures) {
	c, t, root := &sum.Counts, &sum.Totals, ""
	for _, r := range rows {
		if r.Kind == string(manage.Topic) {
			continue
		}
		c.Active += r.Counts.Active
		c.Locked += r.Counts.Locked
		c.Delayed += r.Counts.Delayed
		c.Deferred += r.Counts.Deferred
		c.Scheduled += r.Counts.Scheduled
		c.Dead += r.Counts.Dead
		c.Transferring += r.Counts.Transferring
		c.TransferDead += r.Counts.TransferDead
		t.Arrived += r.Totals.Arrived
		t.Completed += r.Totals.Completed
		t.Retried += r.Totals.Retried
		t.LockExpiries += r.Totals.LockExpiries
		t.DeadLettered += r.Totals.DeadLettered
		sum.Receivers += r.Receivers
		if r.root != root { // each subscription has its topic's size
			sum.SizeInBytes, root = sum.SizeInBytes+r.SizeInBytes, r.root
		}
		if compareAges(r.Oldest, sum.Oldest) < 0 {
			sum.Oldest = r.Oldest
		}
	}
	return sum
}

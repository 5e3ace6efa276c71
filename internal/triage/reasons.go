package triage

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/insight"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	maxLabel = 1024 // bytes of a reason or a description in a group

	// After any of these, a count takes no further look.
	maxCountLooks  = 40
	maxCounted     = 50_000
	maxGroups      = 500
	maxCountedSize = 32 << 20
)

// label is a reason as it is grouped, filtered and noted. A receiver may give a whole stack trace.
func label(reason string) string { return wire.Cut(reason, maxLabel) }

// Reasons groups a part of a dead-letter queue, the largest group first.
func (q Queue) Reasons(ctx context.Context, from int64) (wire.Reasons, error) {
	report, err := q.Report(ctx)
	if err != nil {
		return wire.Reasons{}, err
	}
	out := wire.Reasons{Total: report.Stats.DeadLetters.Total(), Groups: []wire.Group{}, Notes: []wire.Note{}, Next: from}
	if q.isTransfer() {
		out.Total = report.Stats.TransferDeadLetters.Total()
	}
	for _, note := range q.plumbing.Record(q.Queue).Profile.Notes {
		out.Notes = append(out.Notes, noteOf(note))
	}
	places := map[string]int{}
	for look, seen, size := 0, 0, 0; look < maxCountLooks && seen < maxCounted && len(places) < maxGroups && size < maxCountedSize; look++ {
		reply, err := q.browse(ctx, insight.Query{From: out.Next, Limit: math.MaxInt, NoBodies: true})
		if err != nil {
			return wire.Reasons{}, err
		}
		for i := range reply.Deliveries {
			reason, description := q.explanation(&reply.Deliveries[i])
			size += len(reason) + len(description)
			reason, at := label(reason), shown(reply.Deliveries[i].EnqueuedTime)
			if _, known := places[reason]; !known {
				places[reason] = len(out.Groups)
				out.Groups = append(out.Groups, wire.Group{Reason: reason, Description: label(description), Oldest: at, Newest: at})
			}
			g := &out.Groups[places[reason]]
			if g.Count++; at.Before(g.Oldest) {
				g.Oldest = at
			} else if at.After(g.Newest) {
				g.Newest = at
			}
		}
		if out.Next, seen = int64(reply.Findings.Next), seen+len(reply.Deliveries); out.Next == 0 {
			break
		}
	}
	slices.SortFunc(out.Groups, func(a, b wire.Group) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Reason, b.Reason)) })
	return out, nil
}

func noteOf(n journal.Note) wire.Note {
	return wire.Note{Reason: n.Reason, Owner: n.Owner, Replay: n.Replay, Text: n.Text, By: n.By, At: time.UnixMicro(n.At).UTC()}
}

// SetNote keeps a note, in place of any for its reason.
func (q Queue) SetNote(ctx context.Context, n wire.Note, who string) (wire.Note, error) {
	const maxOwner, maxText = 200, 4000
	switch {
	case n.Replay != "" && n.Replay != "safe" && n.Replay != "unsafe":
		return n, wire.Invalid("replay: %.40q is unknown: write safe or unsafe, or leave it out", n.Replay)
	case len(n.Owner) > maxOwner:
		return n, wire.Invalid("owner: it has %d bytes: use at most %d", len(n.Owner), maxOwner)
	case len(n.Text) > maxText:
		return n, wire.Invalid("text: it has %d bytes: use at most %d, and link to the rest", len(n.Text), maxText)
	}
	// A mock clock starts at zero, which would remove the note.
	note := journal.Note{Reason: label(n.Reason), Owner: n.Owner, Replay: n.Replay, Text: n.Text, By: who, At: cmp.Or(q.Clock().Now().UnixMicro(), 1)}
	_, err := q.plumbing.Change(ctx, q.Entity.Handle, "note", &command.SetNote{Note: note})
	return noteOf(note), err
}

// RemoveNote removes the note for a reason, if there is one.
func (q Queue) RemoveNote(ctx context.Context, reason string) error {
	_, err := q.plumbing.Change(ctx, q.Entity.Handle, "note", &command.SetNote{Note: journal.Note{Reason: label(reason)}})
	return err
}

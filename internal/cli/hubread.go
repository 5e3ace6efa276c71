package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/realtime"
	"github.com/peeklock/peeklock/internal/wire"
)

// followInterval is how often a hub is asked for new events.
const followInterval = 200 * time.Millisecond

// placedEvent is a line of read --json.
type placedEvent struct {
	Partition string `json:"partition"`
	wire.StoredHubEvent
}

// hubReader merges a hub's partitions by enqueued time.
type hubReader struct {
	*app
	partition, sinceText string
	from, offset, last   uint64
	limit                int
	follow               bool

	hub     string
	since   time.Time
	query   url.Values
	cursors []*hubCursor
	printed int
}

// hubCursor is a place in one partition.
type hubCursor struct {
	id      string
	start   url.Values // until the first page is read
	next    int64      // the sequence number after those that are fetched
	end     int64      // the last one of this round
	fetched []wire.StoredHubEvent
}

func (a *app) readHub() *cobra.Command {
	r := &hubReader{app: a}
	cmd := a.onEventHub("read EVENTHUB", "Print events from a position, without joining a consumer group",
		"peeklock eventhub read clicks --since 10m\npeeklock eventhub read clicks --partition 2 --from 100 --json\npeeklock eventhub read clicks --last 0 --follow",
		func(h wire.EventHub, _ []string) error { return r.run(h) })
	flags := cmd.Flags()
	flags.StringVar(&r.partition, "partition", "", "read only the partition with this `ID`")
	flags.Uint64Var(&r.from, "from", 0, "start at this sequence `NUMBER` of --partition")
	flags.Uint64Var(&r.offset, "offset", 0, "start at this `OFFSET` of --partition")
	flags.StringVar(&r.sinceText, "since", "", "start at a `TIME` (RFC 3339), or a duration ago")
	flags.Uint64Var(&r.last, "last", 0, "start this `COUNT` of events before the end of each partition")
	flags.IntVar(&r.limit, "limit", 20, "stop after `N` events; 0 for all, which is the default with --last or --follow")
	flags.BoolVar(&r.follow, "follow", false, "wait for new events until Ctrl-C")
	return cmd
}

func (r *hubReader) prepare(h wire.EventHub) (err error) {
	if r.since, err = r.parseTime("since", r.sinceText, -1); err != nil {
		return err
	}
	start := params("from", r.from, "offset", r.offset, "last", r.last, "since", r.since.Format(time.RFC3339Nano))
	maps.DeleteFunc(start, func(flag string, _ []string) bool { return !r.given(flag) })
	switch {
	case r.limit < 0:
		return errNegativeLimit
	case len(start) > 1:
		return errors.New("there is one place to start: give --from, --offset, --since or --last")
	case (start.Has("from") || start.Has("offset")) && r.partition == "" && h.PartitionCount > 1:
		return errors.New("each partition counts for itself: add --partition, or start with --since")
	case (r.follow || start.Has("last")) && !r.given("limit"):
		r.limit = 0
	}
	for i := range h.PartitionCount {
		if id := fmt.Sprint(i); id == cmp.Or(r.partition, id) {
			r.cursors = append(r.cursors, &hubCursor{id: id, start: start})
		}
	}
	if len(r.cursors) == 0 {
		return fmt.Errorf("%s has no partition %.40q: use 0 to %d", h.Name, r.partition, h.PartitionCount-1)
	}
	// A page of every partition is held at once.
	r.hub, r.query = h.Name, params("hub", h.Name, "limit", max(1, nextPage(r.limit, 0)/len(r.cursors)))
	if !r.json {
		r.query.Set("bodyLimit", "400")
	}
	return nil
}

func (r *hubReader) run(h wire.EventHub) error {
	if err := r.prepare(h); err != nil {
		return err
	}
	for {
		switch full, err := r.round(); {
		case r.follow && r.ctx.Err() != nil:
			return nil // that is how following ends
		case err != nil || full:
			return err
		case r.follow:
			_ = realtime.Sleep(r.ctx, followInterval) // the next round sees the end
		case r.printed == 0 && !r.json:
			return r.say(nil, "No events.")
		default:
			return nil
		}
	}
}

// round prints what the partitions hold as it begins, so a busy hub cannot keep it going.
// It reports whether the limit is reached.
func (r *hubReader) round() (full bool, _ error) {
	partitions, err := r.partitionsOf(r.hub)
	if err != nil {
		return false, err
	}
	ends := map[string]int64{}
	for _, p := range partitions {
		ends[p.ID] = p.LastSequenceNumber
	}
	for _, c := range r.cursors {
		if c.end = ends[c.id]; c.next > c.end+1 {
			return false, fmt.Errorf("%s has been emptied or replaced: read it again", r.hub)
		} else if err := r.fill(c); err != nil {
			return false, err
		}
	}
	for {
		ready := slices.DeleteFunc(slices.Clone(r.cursors), func(c *hubCursor) bool { return len(c.fetched) == 0 || c.fetched[0].SequenceNumber > c.end })
		if full = r.limit > 0 && r.printed == r.limit; len(ready) == 0 {
			return full, nil
		}
		c := slices.MinFunc(ready, func(a, b *hubCursor) int { return a.fetched[0].EnqueuedAt.Compare(b.fetched[0].EnqueuedAt) })
		if full && len(r.cursors) == 1 {
			r.remark("Stopped at %d. There are more: use --from %d, or --limit 0 for all.", r.printed, c.fetched[0].SequenceNumber)
		} else if full {
			r.remark("Stopped at %d. There are more: use --limit 0 for all.", r.printed)
		}
		if full {
			return true, nil
		} else if err := r.print(placedEvent{c.id, c.fetched[0]}); err != nil {
			return false, err
		}
		c.fetched = c.fetched[1:]
		if err := r.fill(c); err != nil {
			return false, err
		}
	}
}

// fill fetches until the cursor has an event, or is past the end of the round.
func (r *hubReader) fill(c *hubCursor) error {
	for len(c.fetched) == 0 && (c.start != nil || c.next <= c.end) {
		query := params("partition", c.id)
		if maps.Copy(query, r.query); c.start == nil {
			query.Set("from", fmt.Sprint(c.next))
		}
		maps.Copy(query, c.start)
		page, err := get[wire.HubEventPage](r.app, "/eventhub/events", query)
		if err != nil {
			return err
		}
		// The server moves a start that lies ahead to the end, and a follower must still wait for it.
		c.start, c.next, c.fetched = nil, page.Next, slices.DeleteFunc(page.Events, func(e wire.StoredHubEvent) bool {
			return uint64(e.SequenceNumber) < r.from || uint64(e.Offset) < r.offset || e.EnqueuedAt.Before(r.since)
		})
		if !page.More {
			break
		}
	}
	return nil
}

// print has columns of fixed widths, since it cannot wait for the last row.
func (r *hubReader) print(e placedEvent) error {
	if r.printed++; r.json {
		return r.printJSON(e)
	}
	const columns = "%-9v  %-8v  %-10v  %-20v  %-16v  %v\n"
	body := bodyText(wire.Stored{Message: wire.Message{Body: e.Body, BodyBase64: e.BodyBase64, Value: e.Value}})
	row := fmt.Sprintf(columns, e.Partition, e.SequenceNumber, e.Offset, moment(e.EnqueuedAt), plain(cut(cmp.Or(e.PartitionKey, "-"))), plain(cut(cmp.Or(body, "-"))))
	if r.printed == 1 {
		row = fmt.Sprintf(columns, "PARTITION", "SEQUENCE", "OFFSET", "ENQUEUED", "KEY", "BODY") + row
	}
	return r.write(row)
}

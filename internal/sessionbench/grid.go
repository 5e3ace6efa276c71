package sessionbench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// Grid is a set of measurements to take, and then their results.
type Grid struct {
	Sessions, Consumers []int // ascending
	Works               []time.Duration

	// Each point is the median of Rounds runs of this length. A round goes over
	// the whole grid, so a noisy moment cannot spoil all runs of one point.
	Duration time.Duration
	Rounds   int

	rates map[point][]float64
}

type point struct {
	sessions, consumers int
	work                time.Duration
}

// Measure takes the measurements, and tells progress how many runs are done.
func (g *Grid) Measure(ctx context.Context, progress func(done, total int)) error {
	g.rates = map[point][]float64{}
	done, total := 0, g.Rounds*len(g.Sessions)*len(g.Works)*len(g.Consumers)
	for range g.Rounds {
		for _, sessions := range g.Sessions {
			err := g.measureSessions(ctx, sessions, func() {
				done++
				progress(done, total)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Grid) measureSessions(ctx context.Context, sessions int, step func()) (err error) {
	load, err := NewLoad(ctx, sessions, slices.Max(g.Sessions))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, load.Close()) }()
	for _, work := range g.Works {
		for _, consumers := range g.Consumers {
			runtime.GC()
			var handled atomic.Int64
			start := clockx.Real().Now()
			timeLeft, stop := context.WithTimeout(ctx, g.Duration)
			err := load.Run(ctx, consumers, work, func() bool {
				more := timeLeft.Err() == nil || handled.Load() == 0
				if more {
					handled.Add(1)
				}
				return more
			})
			if stop(); err != nil {
				return err
			}
			p := point{sessions, consumers, work}
			g.rates[p] = append(g.rates[p], float64(handled.Load())/clockx.Real().Now().Sub(start).Seconds())
			step()
		}
	}
	return nil
}

// rate returns a point's median, in messages a second.
func (g *Grid) rate(p point) float64 {
	rates := slices.Sorted(slices.Values(g.rates[p]))
	return rates[len(rates)/2]
}

// WriteTable prints the results.
func (g *Grid) WriteTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', tabwriter.AlignRight)
	for _, work := range g.Works {
		fmt.Fprintf(table, "Messages a second, %s\nsessions\t", describeWork(work))
		for _, consumers := range g.Consumers {
			fmt.Fprintf(table, "%s\t", describeConsumers(consumers))
		}
		for _, sessions := range g.Sessions {
			fmt.Fprintf(table, "\n%s\t", commas(sessions))
			for _, consumers := range g.Consumers {
				fmt.Fprintf(table, "%s\t", commas(int(g.rate(point{sessions, consumers, work}))))
			}
		}
		fmt.Fprint(table, "\n\n")
	}
	const few = 100
	if many := slices.Max(g.Sessions); many > few && slices.Contains(g.Sessions, few) && slices.Contains(g.Works, 0) {
		fmt.Fprintf(table, "With no work, a message at %s sessions costs this many times what it does at %d:\n", commas(many), few)
		for _, consumers := range g.Consumers {
			fmt.Fprintf(table, "%s\t%.2f\t\n", describeConsumers(consumers), g.rate(point{few, consumers, 0})/g.rate(point{many, consumers, 0}))
		}
	}
	return table.Flush()
}

func describeWork(work time.Duration) string {
	if work == 0 {
		return "with no work"
	}
	return fmt.Sprintf("with %v of work each", work)
}

func describeConsumers(n int) string {
	if n == 1 {
		return "1 consumer"
	}
	return commas(n) + " consumers"
}

func commas(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", commas(n/1000), n%1000)
}

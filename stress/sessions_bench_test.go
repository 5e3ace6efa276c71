package stress

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/peeklock/peeklock/internal/sessionbench"
)

// BenchmarkSessions gives the cost of one message (receive, work, send and
// complete) by the number of sessions and consumers. "peeklock bench sessions"
// draws the same grid as a chart.
func BenchmarkSessions(b *testing.B) {
	for _, sessions := range sessionbench.Sessions {
		b.Run(fmt.Sprint("sessions=", sessions), func(b *testing.B) {
			load, err := sessionbench.NewLoad(b.Context(), sessions, slices.Max(sessionbench.Sessions))
			if err != nil {
				b.Fatal(err)
			}
			defer load.Close()
			for _, work := range sessionbench.Works {
				for _, consumers := range sessionbench.Consumers {
					b.Run(fmt.Sprintf("work=%v/consumers=%d", work, consumers), func(b *testing.B) {
						b.ReportAllocs()
						var taken atomic.Int64
						if err := load.Run(b.Context(), consumers, work, func() bool { return taken.Add(1) <= int64(b.N) }); err != nil {
							b.Fatal(err)
						}
						b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
					})
				}
			}
		})
	}
}

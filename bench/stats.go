package main

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/peeklock/peeklock/clockx"
)

// spread sums up one figure over the rounds.
type spread struct{ median, least, most float64 }

func spreadOf(values []float64) spread {
	sorted := slices.Sorted(slices.Values(values))
	n := len(sorted)
	return spread{(sorted[(n-1)/2] + sorted[n/2]) / 2, sorted[0], sorted[n-1]}
}

// ratios divides round by round, so that a slow minute of the machine cancels out.
func ratios(over, under []float64) []float64 {
	each := make([]float64, len(over))
	for i := range each {
		each[i] = over[i] / under[i]
	}
	return each
}

// percentile returns the least of the sorted values that the given share of them do not exceed.
func percentile(sorted []float64, share float64) float64 {
	return sorted[max(int(math.Ceil(share*float64(len(sorted))))-1, 0)]
}

func percentiles(values []float64) sample {
	slices.Sort(values)
	return sample{p50: percentile(values, 0.5), p99: percentile(values, 0.99), p999: percentile(values, 0.999)}
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func now() time.Time { return clockx.Real().Now() }

func since(t time.Time) time.Duration { return now().Sub(t) }

func sleep(ctx context.Context, d time.Duration) error {
	if clockx.SleepUntil(ctx, clockx.Real(), now().Add(d)) != nil {
		return context.Cause(ctx)
	}
	return nil
}

package sessionbench

import (
	"bytes"
	"encoding/xml"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// In a bubble only the work takes time, so the rates are exact: a consumer is
// busy whenever a session is free for it.
func TestThroughputRisesWithSessionsUntilAllConsumersAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := Grid{Sessions: []int{1, 2, 8, 100}, Consumers: []int{1, 8}, Works: []time.Duration{time.Millisecond}, Duration: 20 * time.Millisecond, Rounds: 1}
		var steps int
		if err := g.Measure(t.Context(), func(done, _ int) { steps = done }); err != nil || steps != 8 {
			t.Fatalf("%d steps, %v", steps, err)
		}
		for p := range g.rates {
			if got, want := g.rate(p), float64(1000*min(p.sessions, p.consumers)); got < 0.9*want || got > 1.001*want {
				t.Errorf("%+v: %.0f messages a second, want %.0f", p, got, want)
			}
		}
	})
}

func TestALoadNoticesDisorder(t *testing.T) {
	load, err := NewLoad(t.Context(), 3, 9)
	if err != nil {
		t.Fatal(err)
	}
	defer load.Close()
	load.sessions[1].received++
	var n atomic.Int32
	if err := load.Run(t.Context(), 1, 0, func() bool { return n.Add(1) < 9 }); err == nil || !strings.Contains(err.Error(), "in place of") {
		t.Fatalf("got %v", err)
	}
}

func TestTableAndChartShowTheMedians(t *testing.T) {
	g := Grid{Sessions: []int{100, 100_000}, Consumers: []int{4}, Works: []time.Duration{0}, rates: map[point][]float64{
		{100, 4, 0}:     {9e6, 100_000, 1},
		{100_000, 4, 0}: {10_000},
	}}
	var table bytes.Buffer
	if err := g.WriteTable(&table); err != nil {
		t.Fatal(err)
	}
	if words := strings.Join(strings.Fields(table.String()), " "); !strings.Contains(words, "100 100,000 100,000 10,000") || !strings.HasSuffix(words, "4 consumers 10.00") {
		t.Errorf("table:\n%s", &table)
	}
	var chart struct {
		Lines []struct {
			Points string `xml:"points,attr"`
		} `xml:"g>polyline"`
	}
	if err := xml.Unmarshal(g.Chart(), &chart); err != nil || len(chart.Lines) != 1 ||
		!slices.Equal(strings.Fields(chart.Lines[0].Points), []string{"85.0,45.0", "445.0,315.0"}) {
		t.Errorf("the line should go from corner to corner: %v, %v", chart, err)
	}
}

package main

import (
	"encoding/xml"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSpread(t *testing.T) {
	for want, values := range map[spread][]float64{{4, 4, 4}: {4}, {2, 1, 9}: {9, 1, 2}, {2.5, 1, 9}: {3, 9, 1, 2}} {
		if got := spreadOf(values); got != want {
			t.Errorf("%v: got %v, want %v", values, got, want)
		}
	}
}

func TestPercentiles(t *testing.T) {
	var values []float64
	for v := 2000; v > 0; v-- {
		values = append(values, float64(v))
	}
	if got, want := percentiles(values), (sample{p50: 1000, p99: 1980, p999: 1998}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.0123: "0.012", 1.5: "1.50", 74.26: "74.3", 715.2: "715", 1234567: "1,234,567"} {
		if got := number(v); got != want {
			t.Errorf("%v: got %s, want %s", v, got, want)
		}
	}
}

func rowOf(broker string, m metric, values ...float64) row {
	r := row{Broker: broker}
	for _, v := range values {
		r.Rounds = append(r.Rounds, sample{m: v})
	}
	return r
}

func TestRatiosAreTakenRoundByRound(t *testing.T) {
	s := scenario{metrics: []metric{serverCPU}, targets: []target{
		{metric: serverCPU, against: row{Broker: rabbitMQ}, bound: atMost, limit: 0.5},
		{metric: serverCPU, against: row{Broker: natsFile}, bound: below, limit: 1},
		{metric: serverCPU, against: row{Broker: natsSync}, bound: atLeast, limit: 1}, // which was not run
	}}
	var got []string
	for _, line := range s.comparisons([]row{
		rowOf(peeklock, serverCPU, 10, 20, 30), rowOf("peeklock#2", serverCPU, 5, 10, 6),
		rowOf(rabbitMQ, serverCPU, 100, 25, 60), rowOf(natsFile, serverCPU, 10, 20, 30),
	}) {
		got = append(got, strings.Join(line[2:], "|"))
	}
	want := []string{
		"peeklock ÷ rabbitmq|0.500 (0.100–0.800)|at most 0.5|met, but not in every round",
		"peeklock ÷ nats|1.00 (1.00–1.00)|below 1|**MISSED**",
		"peeklock#2 ÷ rabbitmq|0.100 (0.050–0.400)|at most 0.5|met",
		"peeklock#2 ÷ nats|0.500 (0.200–0.500)|below 1|met",
		"peeklock#2 ÷ peeklock|0.500 (0.200–0.500)||",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestSoakVerdict(t *testing.T) {
	if err := judgeSoak(io.Discard, "", rowOf("", memory, 20, 60, 100, 90, 300, 95, 105, 92)); err != nil {
		t.Errorf("a warm-up and a spike: %v", err)
	}
	for _, g := range gauges {
		if judgeSoak(io.Discard, "", rowOf("", g.metric, 100, 110, 120, 130, 140, 150, 160, 170)) == nil {
			t.Errorf("a steady rise of %s passed", g.metric)
		}
	}
}

func TestChartFromAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result.json")
	rows := []row{rowOf(peeklock, p50, 100, 200, 300), rowOf("<b>", p50, 600, 600, 600)}
	if err := writeJSON(path, result{Scenarios: map[string][]row{"single": rows}}); err != nil {
		t.Fatal(err)
	}
	r, err := readResult(path)
	if err != nil {
		t.Fatal(err)
	}
	chart, err := r.chart()
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Bars) != 3 || svg.Bars[2].Width != 3*svg.Bars[1].Width || !slices.Contains(svg.Texts, "<b>") {
		t.Errorf("got %+v", svg)
	}

	for _, text := range []string{"", "{}", `{"scenarios": {"single": [{"broker": "nats"}]}}`} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := readResult(path); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}

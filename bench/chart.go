package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

func runReport(_ context.Context, args []string) error {
	flags := flag.NewFlagSet("report", flag.ExitOnError)
	svg := flags.String("svg", "", "draw the chart in `FILE`")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() != 1 {
		return errors.New("report takes the file that -out wrote: bench report [-svg FILE] JSON")
	}
	r, err := readResult(flags.Arg(0))
	if err != nil {
		return err
	}
	r.writeMarkdown(os.Stdout)
	if *svg == "" {
		return nil
	}
	chart, err := r.chart()
	if err != nil {
		return err
	}
	return os.WriteFile(*svg, []byte(chart), 0o644)
}

func readResult(path string) (r result, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err = json.Unmarshal(text, &r); err == nil && len(r.Scenarios) == 0 {
		err = errors.New("it has no scenarios")
	}
	for name, rows := range r.Scenarios {
		if slices.ContainsFunc(rows, func(r row) bool { return len(r.Rounds) == 0 || len(r.Rounds) != len(rows[0].Rounds) }) {
			err = fmt.Errorf("rounds of %q are missing", name)
		}
	}
	if err != nil {
		return r, fmt.Errorf("%s is not what \"bench -out\" writes: %w", path, err)
	}
	return r, nil
}

var (
	panels = []struct {
		scenario string
		metric   metric
		title    string
	}{
		{"standard", serverCPU, "Server CPU per message, µs (less is better)"},
		{"standard", throughput, "Messages per second (more is better)"},
		{"single", p50, "One send at a time, p50, µs (less is better)"},
	}
	fullNames = map[string]string{
		peeklock: "Peeklock", rabbitMQ: "RabbitMQ quorum queue", natsFile: "NATS file (confirms before syncing)", natsSync: "NATS sync always",
	}
)

// The chart has its own background, since a page's theme may differ from the system's.
const chartFrame = `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" viewBox="0 0 720 %[1]d" role="img" font-family="sans-serif" font-size="13">
<title>Peeklock, RabbitMQ and NATS side by side</title>
<style>
.page { fill: #fff } text { fill: #1f2328 } line { stroke: #1f2328 } .peer { fill: #9aa4af } .own { fill: #2f81f7 }
@media (prefers-color-scheme: dark) { .page { fill: #0d1117 } text { fill: #e6edf3 } line { stroke: #e6edf3 } .peer { fill: #6e7681 } }
</style>
<rect class="page" width="720" height="%[1]d" rx="6"/>
%s<text x="16" y="%d" font-size="11">Bars are medians of the rounds. Lines run from the least to the most.</text>
</svg>
`

func (r result) chart() (string, error) {
	const left, width, step = 256.0, 390.0, 24
	var body strings.Builder
	y := 0
	for _, panel := range panels {
		rows, most := r.Scenarios[panel.scenario], 0.0
		for _, row := range rows {
			most = max(most, spreadOf(row.values(panel.metric)).most)
		}
		if most == 0 {
			continue
		}
		y += step + 8
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, panel.title)
		for _, row := range rows {
			y += step
			s, class := spreadOf(row.values(panel.metric)), "peer"
			if isPeeklock(row.Broker) {
				class = "own"
			}
			x := func(value float64) float64 { return left + width*value/most }
			fmt.Fprintf(&body, `<text x="%g" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(cmp.Or(fullNames[row.Broker], row.label())))
			fmt.Fprintf(&body, `<rect class="%s" x="%g" y="%d" width="%.1f" height="16"/>`, class, left, y-13, x(s.median)-left)
			fmt.Fprintf(&body, `<line x1="%.1f" x2="%.1f" y1="%d" y2="%[3]d"/>`, x(s.least), x(s.most), y-5)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", x(s.most)+6, y, number(s.median))
		}
	}
	if y == 0 {
		return "", errors.New("the chart needs the scenario standard or single: run one of them")
	}
	return fmt.Sprintf(chartFrame, y+44, body.String(), y+30), nil
}

package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// metric is a figure's key in a result file.
type metric string

const (
	messages    metric = "messages"
	throughput  metric = "messages_per_s"
	serverCPU   metric = "server_cpu_us"
	betweenCPU  metric = "server_cpu_between_rounds_us"
	databaseCPU metric = "database_cpu_us"
	clientCPU   metric = "client_cpu_us"
	p50         metric = "p50_us"
	p99         metric = "p99_us"
	p999        metric = "p999_us"
	elapsed     metric = "elapsed_us"
	startTime   metric = "start_ms"
	memory      metric = "resident_mib"
	idleCPU     metric = "idle_cpu_percent"
	goroutines  metric = "goroutines"
	disk        metric = "disk_mib"
)

var headings = map[metric]string{
	throughput: "Messages/s", serverCPU: "Server CPU, µs/message", betweenCPU: "Of that, between rounds",
	clientCPU: "Client CPU, µs/message", p50: "p50, µs", p99: "p99, µs", p999: "p99.9, µs", elapsed: "Time, µs",
	startTime: "Start to healthy, ms", memory: "Resident memory, MiB", idleCPU: "CPU, % of a core",
	goroutines: "Goroutines", disk: "Data folder, MiB", databaseCPU: "Database CPU, µs/message",
}

// sample is what one contender gave in one round.
type sample map[metric]float64

func (s sample) describe(metrics []metric) string {
	var parts []string
	for _, m := range metrics {
		parts = append(parts, fmt.Sprint(m, "=", number(s[m])))
	}
	return strings.Join(parts, " ")
}

// result is the file that -out writes. It has every round, and nothing derived.
type result struct {
	Setting   string           `json:"setting"`
	Scenarios map[string][]row `json:"scenarios"`
}

type row struct {
	Broker  string   `json:"broker"`
	Variant string   `json:"variant,omitempty"`
	Rounds  []sample `json:"rounds"`
}

func (r row) label() string { return strings.Trim(r.Broker+", "+r.Variant, ", ") }

func (r row) values(m metric) (values []float64) {
	for _, s := range r.Rounds {
		values = append(values, s[m])
	}
	return values
}

type bound string

const (
	atMost  bound = "at most"
	below   bound = "below"
	atLeast bound = "at least"
)

// target compares a variant of Peeklock with another row. Without a bound it is only reported.
type target struct {
	metric   metric
	floor    string // if set, that row is compared, and not Peeklock
	variant  string
	against  row  // with no broker, it is of the same build
	absolute bool // the figure itself is bounded, not a ratio
	bound    bound
	limit    float64
}

func (t target) holds(value float64) bool {
	return t.bound == atMost && value <= t.limit || t.bound == below && value < t.limit || t.bound == atLeast && value >= t.limit
}

// verdict goes by the median, and says so if some round disagrees with a pass.
func (t target) verdict(s spread) string {
	switch {
	case t.bound == "":
		return ""
	case !t.holds(s.median):
		return "**MISSED**"
	case !t.holds(s.least) || !t.holds(s.most):
		return "met, but not in every round"
	}
	return "met"
}

// comparisons returns a line for each target whose rows were run, and compares
// each further build with the first.
func (s scenario) comparisons(rows []row) (lines [][]string) {
	add := func(t target, subject row) {
		values, what := subject.values(t.metric), subject.label()
		if !t.absolute {
			broker := cmp.Or(t.against.Broker, subject.Broker)
			i := slices.IndexFunc(rows, func(r row) bool { return r.Broker == broker && r.Variant == t.against.Variant })
			if i < 0 {
				return
			}
			values, what = ratios(values, rows[i].values(t.metric)), what+" ÷ "+rows[i].label()
		}
		goal, got := "", spreadOf(values)
		if t.bound != "" {
			goal = fmt.Sprintf("%s %.3g", t.bound, t.limit)
		}
		lines = append(lines, []string{s.name, headings[t.metric], what, got.String(), goal, t.verdict(got)})
	}
	for _, r := range rows {
		for _, t := range s.targets {
			if t.floor == r.Broker || t.floor == "" && isPeeklock(r.Broker) && t.variant == r.Variant {
				add(t, r)
			}
		}
		for _, m := range s.metrics {
			if isPeeklock(r.Broker) && r.Broker != peeklock && m != betweenCPU {
				add(target{metric: m, against: row{Broker: peeklock, Variant: r.Variant}}, r)
			}
		}
	}
	return lines
}

func (r result) writeMarkdown(w io.Writer) {
	fmt.Fprintf(w, "%s\n\nEach figure is the median of the rounds, with the least and the most. Ratios are taken round by round.\n", r.Setting)
	var comparisons [][]string
	for _, s := range scenarios {
		rows := r.Scenarios[s.name]
		if len(rows) == 0 {
			continue
		}
		lines := [][]string{{""}}
		for _, m := range s.metrics {
			lines[0] = append(lines[0], headings[m])
		}
		for _, row := range rows {
			line := []string{row.label()}
			for _, m := range s.metrics {
				line = append(line, spreadOf(row.values(m)).String())
			}
			lines = append(lines, line)
		}
		writeTable(w, s.title, lines)
		comparisons = append(comparisons, s.comparisons(rows)...)
	}
	if len(comparisons) > 0 {
		writeTable(w, "Ratios and targets", slices.Insert(comparisons, 0, []string{"Scenario", "Figure", "Of", "Measured", "Target", "Verdict"}))
	}
}

// writeTable pads the cells, so that the Markdown also reads well in a terminal.
func writeTable(w io.Writer, title string, lines [][]string) {
	widths, rule := make([]int, len(lines[0])), make([]string, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], len([]rune(cell)), 3)
			rule[i] = strings.Repeat("-", widths[i])
		}
	}
	fmt.Fprintf(w, "\n### %s\n\n", title)
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(w, "| %-*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
	}
}

func (s spread) String() string {
	return fmt.Sprintf("%s (%s–%s)", number(s.median), number(s.least), number(s.most))
}

// number shows three significant digits, or all whole ones, and three decimals at most.
func number(v float64) string {
	decimals := 0
	if v > 0 {
		decimals = min(max(2-int(math.Floor(math.Log10(v))), 0), 3)
	}
	text := strconv.FormatFloat(v, 'f', decimals, 64)
	for i := len(text) - 3; decimals == 0 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

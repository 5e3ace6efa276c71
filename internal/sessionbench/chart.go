package sessionbench

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"
)

// The chart has one panel for each amount of work. Both axes are logarithmic,
// and the panels share them.
const (
	panelWidth, plotWidth   = 470, 360
	chartHeight, plotHeight = 410, 270
	plotLeft, plotTop       = 85, 45
)

// colours can be told apart with the common kinds of colour blindness.
var colours = []string{"#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000"}

// axis maps values between two powers of ten onto pixels.
type axis struct {
	low, high   int // exponents
	from, width float64
}

func newAxis(least, most, from, width float64) axis {
	low := int(math.Floor(math.Log10(max(least, 1))))
	return axis{low, max(int(math.Ceil(math.Log10(max(most, 1))-1e-9)), low+1), from, width}
}

func (a axis) at(v float64) float64 {
	return a.from + a.width*(math.Log10(max(v, 1))-float64(a.low))/float64(a.high-a.low)
}

// Chart returns the results as an SVG picture.
func (g *Grid) Chart() []byte {
	var rates []float64
	for p := range g.rates {
		rates = append(rates, g.rate(p))
	}
	x := newAxis(float64(slices.Min(g.Sessions)), float64(slices.Max(g.Sessions)), plotLeft, plotWidth)
	y := newAxis(slices.Min(rates), slices.Max(rates), plotTop+plotHeight, -plotHeight)

	var b bytes.Buffer
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#222">`+"\n",
		panelWidth*len(g.Works), chartHeight)
	b.WriteString("<title>Throughput against the number of sessions</title>\n" + `<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	for i, work := range g.Works {
		fmt.Fprintf(&b, `<g transform="translate(%d)">`+"\n", i*panelWidth)
		drawAxes(&b, x, y, "Messages a second, "+describeWork(work))
		g.drawLines(&b, x, y, work)
		b.WriteString("</g>\n")
	}
	for i, consumers := range g.Consumers {
		fmt.Fprintf(&b, `<circle cx="%d" cy="%d" r="5" fill="%s"/><text x="%d" y="%d">%s</text>`+"\n",
			plotLeft+120*i, chartHeight-22, colours[i%len(colours)], plotLeft+120*i+10, chartHeight-18, describeConsumers(consumers))
	}
	b.WriteString("</svg>\n")
	return b.Bytes()
}

func drawAxes(b *bytes.Buffer, x, y axis, title string) {
	const middle, bottom = plotLeft + plotWidth/2, plotTop + plotHeight
	fmt.Fprintf(b, `<text x="%d" y="26" text-anchor="middle" font-size="15" font-weight="bold">%s</text>`+"\n", middle, title)
	fmt.Fprintf(b, `<text x="%d" y="%d" text-anchor="middle">sessions</text>`+"\n", middle, bottom+38)
	for e := x.low; e <= x.high; e++ {
		v := math.Pow10(e)
		fmt.Fprintf(b, `<path d="M%.1f %dv%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%s</text>`+"\n",
			x.at(v), plotTop, plotHeight, bottom+18, commas(int(v)))
	}
	for e := y.low; e <= y.high; e++ {
		v := math.Pow10(e)
		fmt.Fprintf(b, `<path d="M%d %.1fh%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`+"\n",
			plotLeft, y.at(v), plotWidth, plotLeft-8, y.at(v)+4, commas(int(v)))
	}
}

func (g *Grid) drawLines(b *bytes.Buffer, x, y axis, work time.Duration) {
	for i, consumers := range g.Consumers {
		colour, line := colours[i%len(colours)], ""
		for _, sessions := range g.Sessions {
			rate := g.rate(point{sessions, consumers, work})
			line += fmt.Sprintf("%.1f,%.1f ", x.at(float64(sessions)), y.at(rate))
			fmt.Fprintf(b, `<circle cx="%.1f" cy="%.1f" r="3" fill="%s"><title>%s a second</title></circle>`+"\n",
				x.at(float64(sessions)), y.at(rate), colour, commas(int(rate)))
		}
		fmt.Fprintf(b, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", line, colour)
	}
}

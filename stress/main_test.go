package stress

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

var (
	seedFlag  = flag.Uint64("stress.seed", 1, "seed of every random choice; 0 picks a fresh one")
	scaleFlag = flag.Int("stress.scale", 1, "run this many times as many scripts, storms and histories")
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *seedFlag == 0 {
		*seedFlag = rand.Uint64()
		fmt.Printf("repeat this run with -stress.seed=%d\n", *seedFlag)
	}
	setUnlessGiven("rapid.seed", strconv.FormatUint(*seedFlag, 10))
	setUnlessGiven("rapid.checks", strconv.Itoa(60**scaleFlag))
	setUnlessGiven("rapid.steps", "100")
	setUnlessGiven("rapid.nofailfile", "true")
	goleak.VerifyTestMain(m)
}

func setUnlessGiven(name, value string) {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if !given {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// dice makes the random choices of one goroutine.
type dice struct{ *rand.Rand }

func newDice(a, b uint64) dice { return dice{rand.New(rand.NewPCG(a, b))} }

// diceFor returns the dice of a test's nth run.
func diceFor(n int) dice { return newDice(*seedFlag, uint64(n)) }

func (d dice) fork() dice { return newDice(d.Uint64(), d.Uint64()) }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// tally counts what a run did, so that it cannot pass by doing nothing.
type tally map[string]int

func (t tally) count(what string, happened bool) {
	if happened {
		t[what]++
	}
}

// missing returns those of the names that were never counted.
func (t tally) missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t[name] > 0 })
}

func (t tally) require(tb testing.TB, names []string) {
	tb.Helper()
	tb.Log(t)
	if missing := t.missing(names); len(missing) > 0 && !tb.Failed() {
		tb.Errorf("the run proves too little: it never saw %q", missing)
	}
}

func (t tally) String() string {
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		counts = append(counts, fmt.Sprintf("%s %d", name, t[name]))
	}
	return strings.Join(counts, "; ")
}

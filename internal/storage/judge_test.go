package storage

import (
	"math/rand/v2"
	"testing"
)

func TestPacerSeesThroughNoise(t *testing.T) {
	const windows = 20_000
	for _, test := range []struct {
		kept        float64 // of the rate, while it gathers
		least, most float64 // share of windows in which it should
	}{{1, 0.95, 1}, {0.7, 0, 0.15}, {0.4, 0, 0.04}} {
		random, p, gathered := rand.New(rand.NewPCG(1, 2)), pacer{}, 0
		for range windows {
			rate := 2.5 * busyRate * (1 + 0.2*random.NormFloat64())
			if p.gathering {
				rate *= test.kept
				gathered++
			}
			p.gathering = p.judge(rate)
		}
		if share := float64(gathered) / windows; share < test.least || share > test.most {
			t.Errorf("%+v: it gathered in %.2f of all windows", test, share)
		}
	}
}

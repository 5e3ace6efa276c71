package tuning

import "testing"

func TestGarbageIsAnAmountBetweenTwoShares(t *testing.T) {
	for mib, want := range map[[2]uint64]int{{0}: 400, {4}: 400, {40}: 100, {100}: 40, {1000}: 25, {20, 20}: 300, {40, 35}: 220, {100, 30}: 40, {100, 60}: 60, {1000, 2000}: 100} {
		if got := gcPercent(mib[0]<<20, mib[1]<<20); got != want {
			t.Errorf("%d MiB live and scanned: %d%%, want %d%%", mib, got, want)
		}
	}
}

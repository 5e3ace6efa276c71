package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestPlacement(t *testing.T) {
	t.Parallel()
	const keys = 3000
	for _, form := range []string{"127.0.0.1:700%d", "10.0.0.%d:7000", "[fd00::%d]:7000", "peeklock-%d.nodes.example:7000"} {
		var among []string
		before := map[string]string{}
		for n := 1; n <= 4; n++ {
			newest := fmt.Sprintf(form, n)
			among = append(among, newest)
			reversed := slices.Clone(among)
			slices.Reverse(reversed)
			var here, there placer
			shares := map[string]int{}
			for i := range keys {
				key := fmt.Sprint("orders-", i)
				home := here.place(key, among)
				if i < 100 && there.place(key, reversed) != home {
					t.Fatalf("the home of %s depends on the order of the nodes", key)
				}
				if home != before[key] && home != newest {
					t.Fatalf("when %s came, %s moved from %s to %q", newest, key, before[key], home)
				}
				before[key] = home
				shares[home]++
			}
			for _, address := range among {
				if share := float64(shares[address]*n) / keys; share < 0.85 || share > 1.15 {
					t.Errorf("of %d nodes, %s has %.2f of its share", n, address, share)
				}
			}
		}
	}
}

// Nodes of different releases run together during an upgrade, and must agree.
func TestPlacementIsThatOfEarlierReleases(t *testing.T) {
	t.Parallel()
	var p placer
	var got []string
	for _, key := range strings.Fields("orders carts events a b c d e f g") {
		got = append(got, p.place(key, []string{"x:1", "y:1", "z:1"})[:1])
	}
	if homes := strings.Join(got, ""); homes != "xxyyyyxzyx" {
		t.Errorf("the homes are %s", homes)
	}
	if home := p.place("orders", nil); home != "" {
		t.Errorf("among no nodes, the home is %q", home)
	}
}

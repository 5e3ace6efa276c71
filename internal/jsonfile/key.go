package jsonfile

import "strings"

// Fold makes MaxDeliveryCount, maxDeliveryCount and max_delivery_count one key.
func Fold(key string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == ' ' {
			return -1
		}
		return r
	}, strings.ToLower(key))
}

// IsRemark knows the keys that stand in for comments in plain JSON.
func IsRemark(key string) bool {
	bare := strings.TrimRight(strings.TrimLeft(Fold(key), "$"), "0123456789s")
	return strings.HasPrefix(key, "//") || strings.HasPrefix(key, "#") || bare == "comment" || key == "$schema"
}

// Nearest returns the one of keys that was probably meant, or "".
func Nearest(key string, keys []string) (nearest string) {
	key = Fold(key)
	best := min(1+len(key)/5, 4) + 1
	for _, proper := range keys {
		if d := Distance(key, Fold(proper), best); d < best && d < len(proper)-1 {
			nearest, best = proper, d
		}
	}
	for _, proper := range keys {
		if folded := Fold(proper); nearest == "" && min(len(key), len(folded)) >= 5 && (strings.Contains(folded, key) || strings.Contains(key, folded)) {
			nearest = proper
		}
	}
	return nearest
}

// Distance counts the insertions, deletions, replacements and swaps between two
// words. It may give limit for any greater count.
func Distance(a, b string, limit int) int {
	if max(len(a)-len(b), len(b)-len(a)) >= limit {
		return limit
	}
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}

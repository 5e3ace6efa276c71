package eventlog

import (
	"encoding/binary"
	"math/bits"
	"unicode"
	"unicode/utf16"
)

// slots is how many places a key can hash to. Partitions own consecutive runs of them.
const slots = 32767

// PartitionOf returns the partition that Azure's service gives a key. The SDKs'
// buffered producers choose for themselves, by another rule.
func PartitionOf(key string, partitions int) int {
	slot, run, longer := slotOf(key), slots/partitions, slots%partitions
	if slot < longer*(run+1) {
		return slot / (run + 1)
	}
	return (slot - longer) / run
}

// slotOf hashes the key in upper-case ASCII, with a question mark for every other UTF-16 unit.
func slotOf(key string) int {
	folded := make([]byte, 0, 128)
	for _, r := range key {
		if r <= unicode.MaxASCII {
			folded = append(folded, byte(unicode.ToUpper(r)))
		} else {
			folded = append(folded, "??"[:utf16.RuneLen(r)]...)
		}
	}
	return int(lookup3(folded) % slots)
}

// lookup3 is Bob Jenkins's hashlittle2 with zero seeds, and its two results XORed.
func lookup3(key []byte) uint32 {
	start := 0xdeadbeef + uint32(len(key))
	v := [3]uint32{start, start, start}
	for len(key) > 0 {
		var block [12]byte
		key = key[copy(block[:], key):]
		for i := range v {
			v[i] += binary.LittleEndian.Uint32(block[4*i:])
		}
		if len(key) > 0 {
			for i, turn := range [...]int{4, 6, 8, 16, 19, 4} {
				x, y, z := &v[i%3], &v[(i+1)%3], &v[(i+2)%3]
				*x = (*x - *z) ^ bits.RotateLeft32(*z, turn)
				*z += *y
			}
			continue
		}
		for i, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
			x, y := &v[(i+2)%3], v[(i+1)%3]
			*x = (*x ^ y) - bits.RotateLeft32(y, turn)
		}
	}
	return v[1] ^ v[2]
}

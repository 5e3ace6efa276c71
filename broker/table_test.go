package broker

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

func TestARowIs48Bytes(t *testing.T) {
	if size := unsafe.Sizeof(row{}); size != 48 {
		t.Fatalf("a row is %d bytes; with 8 for its place in line, a waiting message must stay under 64", size)
	}
}

func TestTableAndSeqSetAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var (
		rows table
		set  seqSet
		due  = map[SequenceNumber]instant{}
	)
	for step := range 12_000 {
		seq := SequenceNumber(1 + random.IntN(700))
		_, present := due[seq]
		if filling := step/3000%2 == 0; filling && random.IntN(10) > 0 {
			if !present {
				set.add(seq)
			}
			due[seq] = []instant{never, instant(random.IntN(50))}[random.IntN(2)]
			rows.put(message{seq, row{due: due[seq]}})
		} else if present {
			set.remove(seq)
			rows.remove(seq)
			delete(due, seq)
		}

		numbers, probe := slices.Sorted(maps.Keys(due)), SequenceNumber(random.IntN(720)-10)
		var wantFrom, wantDue SequenceNumber
		if i, _ := slices.BinarySearch(numbers, probe); i < len(numbers) {
			wantFrom = numbers[i]
		}
		for _, seq := range numbers {
			if due[seq] <= 25 && (wantDue == 0 || due[seq] < due[wantDue]) {
				wantDue = seq
			}
		}
		inSet, _ := set.from(probe)
		inTable, _ := rows.from(probe)
		first, _ := rows.firstDue(25)
		if inSet != wantFrom || inTable.seq != wantFrom || first.seq != wantDue {
			t.Fatalf("step %d: from(%d) = %d and %d, want %d; firstDue = %d, want %d", step, probe, inSet, inTable.seq, wantFrom, first.seq, wantDue)
		}
	}
}

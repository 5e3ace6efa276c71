package backup

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func storeOf(t testing.TB, ops ...storage.Op) storage.Store {
	s := storage.NewMemory()
	must(t, s.Commit(ops))
	return s
}

func streamOf(t testing.TB, s storage.Reader) []byte {
	var stream bytes.Buffer
	must(t, Write(&stream, s))
	return stream.Bytes()
}

func sample(t testing.TB) []byte {
	return streamOf(t, storeOf(t, storagetest.Put("a", "1"), storagetest.Put("b", "2"), storagetest.Put("empty", "")))
}

// forged is a stream with sound checksums and any contents.
func forged(t testing.TB, version uint32, sections ...string) []byte {
	var stream bytes.Buffer
	out := &encoder{w: bufio.NewWriter(&stream)}
	must(t, out.section(binary.BigEndian.AppendUint32([]byte(magic), version)))
	for _, section := range sections {
		must(t, out.section([]byte(section)))
	}
	must(t, out.w.Flush())
	return stream.Bytes()
}

func wantRefusal(t *testing.T, stream []byte, mention string) {
	t.Helper()
	if err := Restore(bytes.NewReader(stream), storage.NewMemory()); err == nil || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v, want an error that mentions %q", err, mention)
	}
}

func wantRestored(t *testing.T, stream []byte, target storage.Store, want storagetest.Model) {
	t.Helper()
	must(t, Restore(bytes.NewReader(stream), target))
	got, err := storagetest.Dump(target)
	must(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("the %d records restored are not the %d written", len(got), len(want))
	}
}

func TestRoundTripInBoundedBatches(t *testing.T) {
	ops := storagetest.RandomOps(rand.New(rand.NewPCG(1, 2)))
	ops = append(ops, storagetest.Put("large", strings.Repeat("x", batchBytes)))
	for i := range batchOps + 1 {
		ops = append(ops, storagetest.Put(fmt.Sprint("small", i), ""))
	}
	model, target := storagetest.Model{}, storagetest.NewFaulty(storage.NewMemory())
	model.Apply(ops)
	wantRestored(t, streamOf(t, storeOf(t, ops...)), target, model)
	if target.Commits() != 3 {
		t.Fatalf("%d commits, want one at each limit and one for the rest", target.Commits())
	}
	wantRestored(t, streamOf(t, storeOf(t)), storeOf(t), storagetest.Model{})
}

func TestVersion1StaysReadable(t *testing.T) {
	stream, err := hex.DecodeString("7065656b6c6f636b206261636b75700a00000001765fd72f" +
		"5200000001000000016a4ce400" +
		"6131847d5558" +
		"450000000000000001aed449d5")
	must(t, err)
	wantRestored(t, stream, storeOf(t), storagetest.Model{"a": "1"})
}

func TestEveryCutAndFlipIsRefusedWithAnOffset(t *testing.T) {
	stream := sample(t)
	for at := range stream {
		wantRefusal(t, stream[:at], fmt.Sprintf("offset %d: it is cut short", at))
		for bit := range 8 {
			flipped := bytes.Clone(stream)
			flipped[at] ^= 1 << bit
			err := Restore(bytes.NewReader(flipped), storage.NewMemory())
			if !errors.Is(err, storage.ErrCorrupt) {
				t.Fatalf("bit %d of byte %d: %v", bit, at, err)
			}
			var offset int
			_, scanErr := fmt.Sscanf(err.Error(), "stored data is damaged: backup at offset %d", &offset)
			if scanErr != nil || offset > at || at-offset >= 24 { // the longest section here
				t.Fatalf("byte %d was flipped: %v", at, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	const header, record = 24, 19
	s := sample(t)
	first, second := s[header:header+record], s[header+record:header+2*record]
	wantRefusal(t, slices.Concat(s[:header], second, first, s[header+2*record:]), "checksum")
	wantRefusal(t, slices.Concat(s, s), "more after its end")
	wantRefusal(t, []byte("<html>"), "not a Peeklock backup")
	wantRefusal(t, forged(t, storage.FormatVersion+1), "upgrade Peeklock")
	wantRefusal(t, forged(t, 1, "E\x00\x00\x00\x00\x00\x00\x00\x02"), "0 of its 2 records")
	wantRefusal(t, forged(t, 1, "X\x00\x00\x00\x00\x00\x00\x00\x00"), "unknown kind")
	wantRefusal(t, forged(t, 1, "R\xff\xff\xff\xff\xff\xff\xff\xff"), "limits")
}

func TestAClaimedLengthAllocatesNothing(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantRefusal(t, forged(t, 1, "R\x00\x00\x00\x01\x20\x00\x00\x00"), "cut short")
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 4<<20 {
		t.Fatalf("allocated %d bytes", used)
	}
}

func TestRestoreLeavesExistingDataAlone(t *testing.T) {
	target := storagetest.NewFaulty(storeOf(t, storagetest.Put("a", "mine")))
	if err := Restore(bytes.NewReader(sample(t)), target); err == nil || target.Commits() != 0 {
		t.Fatalf("got %v after %d commits", err, target.Commits())
	}
}

func TestErrorsOfEitherEndComeBack(t *testing.T) {
	planted := errors.New("planted")
	unreadable, unwritable := storagetest.NewFaulty(storeOf(t)), storagetest.NewFaulty(storeOf(t))
	unreadable.FailReads(planted)
	unwritable.RefuseCommit(planted)
	r, w := io.Pipe()
	must(t, r.CloseWithError(planted))
	for i, err := range []error{
		Write(io.Discard, unreadable),
		Write(w, storeOf(t)),
		Restore(bytes.NewReader(sample(t)), unwritable),
		Restore(io.MultiReader(bytes.NewReader(sample(t)[:30]), iotest.ErrReader(planted)), storeOf(t)),
	} {
		if !errors.Is(err, planted) || errors.Is(err, storage.ErrCorrupt) {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

// The input is tried as it is, and as sections under sound checksums.
func FuzzRestore(f *testing.F) {
	f.Add(sample(f))
	f.Add([]byte("R\x00\x00\x00\x01\x00\x00\x00\x01|a1|E\x00\x00\x00\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, stream := range [][]byte{input, forged(t, 1, strings.Split(string(input), "|")...)} {
			target := storage.NewMemory()
			err := Restore(bytes.NewReader(stream), target)
			if err == nil {
				model, err := storagetest.Dump(target)
				must(t, err)
				wantRestored(t, streamOf(t, target), storeOf(t), model)
			} else if !errors.Is(err, storage.ErrCorrupt) && !strings.Contains(err.Error(), "upgrade") {
				t.Fatal(err)
			}
		}
	})
}

package postgres_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	storagetest.Contract(t, func(t *testing.T) storage.Store { return open(t, database(t)) })
}

func TestSharedContract(t *testing.T) {
	t.Parallel()
	storagetest.SharedContract(t, func(t *testing.T) (a, b storage.Shared) {
		url := database(t)
		return openShared(t, url), openShared(t, url)
	})
}

func TestGroupsThatWaitTogetherAreOneTransaction(t *testing.T) {
	t.Parallel()
	const groups = 200
	url := database(t)
	network := newProxy(t, url)
	committer := storage.NewCommitter(open(t, network.url), func() storage.Op { return storagetest.Put("stamp", "") })
	defer committer.Close()
	first, _ := network.catch([]byte("in the way"), func() error { return committer.Commit(put("first", "in the way")...) })
	results := make(chan error, groups)
	for i := range groups {
		committer.Submit(put(fmt.Sprint("key", i), "grouped"), func(err error) { results <- err })
	}
	answer := first.deliver(t)
	first.held.Store(false)
	_, err := first.client.Write(answer)
	must(t, err)
	for range groups {
		must(t, <-results)
	}
	got := query(t, url, "SELECT count(*) || ' in ' || count(DISTINCT xmin::text) FROM peeklock.records WHERE value = 'grouped'")
	if got != "200 in 1" {
		t.Errorf("rows and transactions: %s", got)
	}
}

// The server has no autovacuum, so the store's own is what keeps the table small. It
// is not parallel, since another test's open transaction would hold the vacuum back.
func TestChurnDoesNotBloatTheTable(t *testing.T) {
	const rounds, batches, rows = 6, 16, 250
	url := database(t)
	s := open(t, url)
	key := func(n int) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }
	body := make([]byte, 4<<10)
	number := func(sql string) int {
		n, err := strconv.Atoi(query(t, url, sql))
		must(t, err)
		return n
	}
	for round, next := 0, rows; round < rounds; round++ {
		for range batches {
			var ops []storage.Op
			for range rows {
				ops = append(ops, storage.Op{Key: key(next), Value: body}, storage.Op{Kind: storage.OpDelete, Key: key(next - rows)})
				next++
			}
			must(t, s.Commit(ops))
		}
		eventually(t, "it has vacuumed", func() bool {
			return number("SELECT pg_stat_get_vacuum_count('peeklock.records'::regclass)") > round
		})
	}
	// A row of this size has a page to itself, so 188 MiB have passed through.
	if size := number("SELECT pg_total_relation_size('peeklock.records')") >> 20; size > 80 {
		t.Errorf("the table has %d MiB", size)
	}
}

// The index holds only the first 2,048 bytes of a key.
func TestLongKeysKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s, model := open(t, database(t)), storage.NewMemory()
	random := rand.New(rand.NewPCG(1, 2))
	key := func() []byte {
		return fmt.Append(bytes.Repeat([]byte{'k'}, []int{0, 2046, 2047, 2048, 5000}[random.IntN(5)]), random.IntN(40))
	}
	list := func(r storage.Reader, from, to []byte) (all []string) {
		must(t, r.Scan(from, to, func(k, v []byte) error { all = append(all, string(k), string(v)); return nil }))
		return all
	}
	for round := range 40 {
		var ops []storage.Op
		for i := range 60 {
			ops = append(ops, storage.Op{Key: key(), Value: fmt.Append(nil, round, i)})
		}
		ops[random.IntN(60)] = storage.Op{Kind: storage.OpDeleteRange, Key: key(), Value: key()}
		ops[random.IntN(60)] = storage.Op{Kind: storage.OpDelete, Key: key()}
		must(t, errors.Join(s.Commit(ops), model.Commit(ops)))
		from, to := key(), key()
		if !slices.Equal(list(s, nil, nil), list(model, nil, nil)) || !slices.Equal(list(s, from, to), list(model, from, to)) {
			t.Fatal("it differs from the memory store in round", round)
		}
		wantValue(t, s, string(from), get(t, model, string(from)))
	}
}

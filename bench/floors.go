package main

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file measures the least that a load can cost on a machine.

// ring overwrites parts of a file and syncs only the data, so the filesystem has nothing of its own to write.
type ring struct {
	vfs.File
	body []byte
	next int
}

const ringSlots = 4096

func newRing(path string) (*ring, error) {
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	r := &ring{File: file, body: make([]byte, standardLoad.size)}
	rand.Read(r.body)
	for r.next < ringSlots && err == nil {
		err = r.write()
	}
	return r, errors.Join(err, file.Sync())
}

func (r *ring) write() error {
	_, err := r.WriteAt(r.body, int64(r.next%ringSlots*len(r.body)))
	r.next++
	return err
}

func (r *ring) store() error { return errors.Join(r.write(), r.SyncData()) }

func (b *bench) syncedWrite(context.Context) (trial, error) {
	r, err := newRing(filepath.Join(b.dir, "floor"))
	if err != nil {
		return trial{}, err
	}
	return trial{
		finish: func(context.Context) error { return r.Close() },
		measure: func(_ context.Context, d time.Duration) (sample, error) {
			var times []float64
			for start := now(); times == nil || since(start) < d; {
				began := now()
				if err := r.store(); err != nil {
					return nil, err
				}
				times = append(times, micros(since(began)))
			}
			return percentiles(times), nil
		},
	}, nil
}

// bare tries a [bareBroker] with a load.
func (b *bench) bare(name string, l load, flags ...string) contender {
	start := func(ctx context.Context, l load) (*instance, error) {
		self, unknown := os.Executable()
		addresses, err := freeAddresses(1)
		if err = errors.Join(unknown, err); err != nil {
			return nil, err
		}
		p, err := startProcess(b.dir, nil, append([]string{self, "bare", "-listen", addresses[0]}, flags...)...)
		if err != nil {
			return nil, err
		}
		server := peeklockAt(p, addresses[0], l)
		server.finish = func(context.Context) error { return p.stop() }
		return server, p.await(ctx, healthPoll, func() error {
			conn, err := server.dial(ctx)
			if err == nil {
				err = conn.Close()
			}
			return err
		})
	}
	return contender{name, "", func(ctx context.Context) (trial, error) { return under(l)(ctx, start) }}
}

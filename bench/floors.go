package main

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file measures the least that a confirmed send can cost on a machine.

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

func timing(once func() error, finish func() error) trial {
	return trial{
		finish: func(context.Context) error { return finish() },
		measure: func(_ context.Context, d time.Duration) (sample, error) {
			var times []float64
			for start := now(); times == nil || since(start) < d; {
				began := now()
				if err := once(); err != nil {
					return nil, err
				}
				times = append(times, micros(since(began)))
			}
			return percentiles(times), nil
		},
	}
}

func (b *bench) syncedWrite(context.Context) (trial, error) {
	r, err := newRing(filepath.Join(b.dir, "floor"))
	if err != nil {
		return trial{}, err
	}
	return timing(r.store, r.Close), nil
}

// bareServer is syncedWrite in another process, over TCP, with no protocol and one goroutine at each end.
func (b *bench) bareServer(ctx context.Context) (trial, error) {
	self, unknown := os.Executable()
	addresses, err := freeAddresses(1)
	if err = errors.Join(unknown, err); err != nil {
		return trial{}, err
	}
	p, err := startProcess(b.dir, nil, self, "bare", addresses[0])
	if err != nil {
		return trial{}, err
	}
	var conn net.Conn
	err = p.await(ctx, healthPoll, func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", addresses[0])
		return err
	})
	body := make([]byte, standardLoad.size)
	return timing(func() error {
		_, err := conn.Write(body)
		if err == nil {
			_, err = conn.Read(body[:1])
		}
		return err
	}, func() error { return errors.Join(p.stop(), conn.Close()) }), err
}

// serveBare answers one connection, with a byte for each body that it has synced.
func serveBare(ctx context.Context, args []string) error {
	if len(args) != 1 {
		return errors.New("give the address to listen on")
	}
	r, err := newRing("bare")
	if err != nil {
		return err
	}
	defer r.Close()
	port, err := new(net.ListenConfig).Listen(ctx, "tcp", args[0])
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { port.Close() })
	conn, err := port.Accept()
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	for err == nil {
		if _, err = io.ReadFull(conn, r.body); err == nil {
			err = r.store()
		}
		if err == nil {
			_, err = conn.Write(r.body[:1])
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/peeklock/peeklock/internal/tuning"
	"github.com/peeklock/peeklock/server"
)

// serveChild is "peeklock serve" with what the product has no flags for: profiles,
// a slow disk and a count of goroutines.
func serveChild(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("child", flag.ExitOnError)
	listen, data := flags.String("listen", "127.0.0.1:0", ""), flags.String("data", "", "")
	cpuProfile, memProfile := flags.String("cpuprofile", "", ""), flags.String("memprofile", "", "")
	store, cluster := flags.String("store", "", ""), flags.String("cluster", "", "")
	counter := flags.String("goroutines", "", "")
	disk := &slowFS{FS: vfs.Default}
	flags.DurationVar(&disk.delay, "sync-delay", 0, "")
	_ = flags.Parse(args) // it exits on an error

	tuning.Apply()
	if disk.delay > 0 {
		vfs.Default = disk
	}
	if *counter != "" {
		socket, err := net.Listen("tcp", *counter)
		if err != nil {
			return err
		}
		defer socket.Close()
		count := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, runtime.NumGoroutine()) }
		go func() { _ = http.Serve(socket, http.HandlerFunc(count)) }() // until the socket closes
	}
	srv, err := server.Start(ctx, server.Config{Listen: []string{*listen}, DataDir: *data, Store: *store, Cluster: *cluster})
	if err != nil {
		return err
	}
	if disk.delay > 0 && !disk.used.Load() {
		err = errors.New("the store no longer syncs through vfs.Default, so the delay has no effect")
	} else {
		err = profile(ctx, *cpuProfile, *memProfile)
	}
	return errors.Join(err, srv.Close(context.WithoutCancel(ctx)))
}

// profile writes the profiles that are named, when ctx ends.
func profile(ctx context.Context, cpuPath, memPath string) error {
	if cpuPath != "" {
		file, err := os.Create(cpuPath)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if memPath == "" {
		<-ctx.Done()
		return nil
	}
	file, err := os.Create(memPath)
	if err != nil {
		return err
	}
	defer file.Close()
	<-ctx.Done()
	runtime.GC()
	return pprof.Lookup("allocs").WriteTo(file, 0)
}

// child starts this program as the server.
func (b *bench) child(flags ...string) starter {
	return func(ctx context.Context, l load) (*instance, error) {
		command, err := b.childCommand(flags...)
		if err != nil {
			return nil, err
		}
		return b.startPeeklock(ctx, l, command...)
	}
}

// childCommand is for one child. The first of a run writes the profiles under
// their given names, and each later one adds a number.
func (b *bench) childCommand(flags ...string) ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := append([]string{self, "child"}, flags...)
	b.children++
	for name, path := range map[string]string{"-cpuprofile": b.cpuProfile, "-memprofile": b.memProfile} {
		if path == "" {
			continue
		}
		if b.children > 1 {
			path = fmt.Sprint(path, ".", b.children)
		}
		fmt.Fprintln(b.progress, "  profile:", path)
		command = append(command, name, path)
	}
	return command, nil
}

// slowFS adds a delay to each sync of a file or folder.
type slowFS struct {
	vfs.FS
	delay time.Duration
	used  atomic.Bool
}

func (s *slowFS) wrap(file vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return slowFile{file, s}, nil
}

func (s *slowFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return s.wrap(s.FS.Create(path, category))
}

func (s *slowFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return s.wrap(s.FS.OpenReadWrite(path, category, opts...))
}

func (s *slowFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return s.wrap(s.FS.ReuseForWrite(old, path, category))
}

func (s *slowFS) OpenDir(path string) (vfs.File, error) { return s.wrap(s.FS.OpenDir(path)) }

type slowFile struct {
	vfs.File
	fs *slowFS
}

func (f slowFile) Sync() error     { return f.slowly(f.File.Sync) }
func (f slowFile) SyncData() error { return f.slowly(f.File.SyncData) }

// slowly blocks its thread, as a slow disk would.
func (f slowFile) slowly(sync func() error) error {
	f.fs.used.Store(true)
	napUntil(now().Add(f.fs.delay))
	return sync()
}

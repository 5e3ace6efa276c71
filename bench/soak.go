package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// A gauge is flat if its median over the last quarter of the soak is at most a
// tenth, plus its slack, above that over the second. The first quarter warms up.
var gauges = []struct {
	metric
	slack float64
}{{memory, 4}, {goroutines, 2}, {disk, 16}}

func flat(values []float64, slack float64) (early, late spread, ok bool) {
	quarter := len(values) / 4
	early, late = spreadOf(values[quarter:2*quarter]), spreadOf(values[len(values)-quarter:])
	return early, late, late.median <= 1.1*early.median+slack
}

// runSoak applies the standard load to one server, with new connections every
// few seconds. The server is a child, since the product does not show its goroutines.
func runSoak(ctx context.Context, args []string) (err error) {
	b, flags := newBench("soak")
	length := flags.Duration("duration", 10*time.Minute, "how long to run")
	out := flags.String("out", "", "write the samples, one for each second, to `FILE` as JSON")
	if err := b.open(flags, args); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	if *length < 8*time.Second {
		return errors.New("-duration must be at least 8s")
	}
	addresses, err := freeAddresses(1)
	if err != nil {
		return err
	}
	server, err := b.child("-goroutines", addresses[0])(ctx, standardLoad)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.finish(ctx)) }()

	var samples row
	var total float64
	group, running := errgroup.WithContext(ctx)
	start := now()
	group.Go(func() error {
		for since(start) < *length {
			s, err := drive(running, server, standardLoad, min(5*time.Second, *length/4))
			if err != nil {
				return err
			}
			total += s[messages]
			fmt.Fprintf(b.progress, "%v: %s\n", since(start).Round(time.Second), s.describe([]metric{throughput, serverCPU}))
		}
		return nil
	})
	group.Go(func() error {
		for range *length / time.Second {
			if err := sleep(running, -since(start.Add(time.Duration(len(samples.Rounds)+1)*time.Second))); err != nil {
				return err
			}
			count, err := readNumber("http://" + addresses[0])
			if err != nil {
				return err
			}
			samples.Rounds = append(samples.Rounds, sample{memory: server.residentMiB(), goroutines: count, disk: folderMiB(filepath.Join(server.cmd.Dir, dataFolder))})
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	title := fmt.Sprintf("Soak: %s messages in %v", number(total), since(start).Round(time.Second))
	return errors.Join(judgeSoak(os.Stdout, title, samples), writeJSON(*out, samples.Rounds))
}

func judgeSoak(w io.Writer, title string, samples row) (err error) {
	lines := [][]string{{"", "Second quarter", "Last quarter", "Verdict"}}
	for _, g := range gauges {
		early, late, ok := flat(samples.values(g.metric), g.slack)
		verdict := "flat"
		if !ok {
			verdict, err = "**GROWS**", errors.New("the server did not stay flat")
		}
		lines = append(lines, []string{headings[g.metric], early.String(), late.String(), verdict})
	}
	writeTable(w, title, lines)
	return err
}

func readNumber(url string) (n float64, err error) {
	response, err := web.Get(url)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, err = fmt.Fscan(response.Body, &n)
	return n, err
}

func folderMiB(dir string) (total float64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // files come and go
			total += float64(info.Size()) / (1 << 20)
		}
		return nil
	})
	return total
}

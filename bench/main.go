// Bench runs Peeklock side by side with RabbitMQ and NATS JetStream, on Linux and
// on loopback. scripts/bench.sh builds it, installs the peers, and runs it.
// See -help for its commands.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const usage = `Usage:
  bench [flags]                  run the scenarios, and print Markdown tables
  bench soak [flags]             run one long load, and judge whether the server stays flat
  bench report [-svg FILE] JSON  print the tables of an earlier run, and draw its chart
`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a reader that leaves must not strand the servers
	command, args := runScenarios, os.Args[1:]
	commands := map[string]func(context.Context, []string) error{"soak": runSoak, "report": runReport, "child": serveChild, "bare": serveBare}
	if len(args) > 0 && commands[args[0]] != nil {
		command, args = commands[args[0]], args[1:]
	}
	err := command(ctx, args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// newBench declares the flags that the scenarios and the soak share.
func newBench(name string) (*bench, *flag.FlagSet) {
	b, flags := &bench{progress: os.Stderr}, flag.NewFlagSet(name, flag.ExitOnError)
	pathFlag(flags, "cpuprofile", "serve Peeklock from this program, and write its CPU profile to `FILE`", func(p string) { b.cpuProfile = p })
	pathFlag(flags, "memprofile", "the same, for a profile of allocations in `FILE`", func(p string) { b.memProfile = p })
	flags.StringVar(&b.tools, "tools", ".tools", "`DIR` where scripts/bench.sh has installed the peers")
	flags.StringVar(&b.dir, "dir", "", "keep the brokers' data under `DIR`, which must be on a real disk (default: that of -tools)")
	return b, flags
}

// pathFlag gives an absolute path, since each server runs in a folder of its own.
func pathFlag(flags *flag.FlagSet, name, usage string, set func(string)) {
	flags.Func(name, usage, func(value string) error {
		abs, err := filepath.Abs(value)
		set(abs)
		return err
	})
}

// open parses the flags, and makes the folder of the run.
func (b *bench) open(flags *flag.FlagSet, args []string) (err error) {
	_ = flags.Parse(args) // it exits on an error
	switch {
	case flags.NArg() > 0:
		return fmt.Errorf("%q is no flag or command: see -help", flags.Arg(0))
	case runtime.GOOS != "linux":
		return errors.New("it reads /proc, and so needs Linux")
	case len(b.builds) > 0 && b.profiling():
		return errors.New("a profile is of the server built into this program: leave out -peeklock")
	}
	if b.tools, err = filepath.Abs(b.tools); err != nil {
		return err
	}
	// Not the system's temporary folder, which may be in memory, where a sync is free.
	parent, err := filepath.Abs(cmp.Or(b.dir, b.tools))
	if err = cmp.Or(err, os.MkdirAll(parent, 0o755)); err != nil {
		return err
	}
	b.dir, err = os.MkdirTemp(parent, "bench-run")
	return err
}

// buildPeeklock builds in the root module, so with its versions of the dependencies and not this module's.
func buildPeeklock(ctx context.Context, path string) error {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/peeklock/peeklock").Output()
	if err != nil {
		return fmt.Errorf("find Peeklock's source: %w: run in its checkout, or give -peeklock", err)
	}
	build := exec.CommandContext(ctx, filepath.Join(strings.TrimSpace(string(root)), "scripts", "build.sh"), "-o", path)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build Peeklock: %w\n%s", err, out)
	}
	return nil
}

func (b *bench) close() (err error) {
	if b.rabbit != nil {
		err = b.rabbit.stop()
	}
	return errors.Join(err, os.RemoveAll(b.dir))
}

// choice declares a flag that takes some of the given names, and all by default.
func choice(flags *flag.FlagSet, chosen *[]string, name string, names []string) {
	*chosen = names
	flags.Func(name, "some of `"+strings.Join(names, ",")+"` (default: all)", func(value string) error {
		*chosen = strings.Split(value, ",")
		for _, one := range *chosen {
			if !slices.Contains(names, one) {
				return fmt.Errorf("%q is none of %s", one, strings.Join(names, ", "))
			}
		}
		return nil
	})
}

// runScenarios fails if a broker does, or loses a message. A missed target is only marked.
func runScenarios(ctx context.Context, args []string) (err error) {
	b, flags := newBench("bench")
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage, "\nScenarios:\n")
		for _, s := range scenarios {
			fmt.Fprintf(flags.Output(), "  %-16s %s\n", s.name, s.title)
		}
		fmt.Fprint(flags.Output(), "\nFlags:\n")
		flags.PrintDefaults()
	}
	choice(flags, &names, "only", names)
	choice(flags, &b.brokers, "brokers", allBrokers)
	pathFlag(flags, "peeklock", "run the binary at `PATH`; repeat it to compare builds (default: build this checkout)", func(p string) { b.builds = append(b.builds, p) })
	flags.IntVar(&b.rounds, "rounds", 5, "measure `N` rounds, after one to warm up")
	flags.Float64Var(&b.scale, "scale", 1, "multiply the length of each turn by `FACTOR`, from 0.01 to 20")
	out := flags.String("out", "", "write every round's figures to `FILE` as JSON, for \"bench report\"")
	if err := b.open(flags, args); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()
	if b.rounds < 1 || !(b.scale >= 0.01 && b.scale <= 20) {
		return errors.New("-rounds must be at least 1, and -scale from 0.01 to 20")
	}
	if err := checkWritable(*out); err != nil {
		return fmt.Errorf("-out: %w: name a file in a folder that exists", err)
	}
	if len(b.builds) == 0 && !b.profiling() {
		b.builds = []string{filepath.Join(b.dir, "peeklock")}
		if err := buildPeeklock(ctx, b.builds[0]); err != nil {
			return err
		}
	}

	r, began := result{Setting: b.setting(), Scenarios: map[string][]row{}}, now()
	for _, s := range scenarios {
		if !slices.Contains(names, s.name) || ctx.Err() != nil {
			continue
		}
		fmt.Fprintf(b.progress, "%s (at %v)\n", s.name, since(began).Round(time.Second))
		if rows, playErr := b.play(ctx, s); playErr != nil {
			fmt.Fprintln(b.progress, "  failed:", playErr)
			err = errors.Join(err, fmt.Errorf("%s: %w", s.name, playErr))
		} else if len(rows) > 0 {
			r.Scenarios[s.name] = rows
		} else {
			fmt.Fprintln(b.progress, "  skipped: it runs none of the brokers in -brokers")
		}
	}
	r.writeMarkdown(os.Stdout)
	return errors.Join(err, ctx.Err(), writeJSON(*out, r))
}

func (b *bench) setting() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(info), "model name")
	model, _, _ = strings.Cut(model, "\n")
	text := fmt.Sprintf("%d cores (%s), %s, RabbitMQ %s, nats-server %s. Rounds: %d, at scale %g.",
		runtime.NumCPU(), cmp.Or(strings.Trim(model, "\t :"), runtime.GOARCH), runtime.Version(), rabbitVersion, natsVersion, b.rounds, b.scale)
	if average, err := os.ReadFile("/proc/loadavg"); err == nil {
		text += " Load average before the run: " + strings.Fields(string(average))[0] + "."
	}
	if inMemory(b.dir) {
		text += " **The data was in memory, where a sync is free: give -dir a folder on a disk.**"
	}
	if b.profiling() {
		text += " Peeklock ran under the profiler."
	}
	if len(b.builds) > 1 {
		text += " The builds, in order: " + strings.Join(b.builds, ", ") + "."
	}
	return text
}

func inMemory(dir string) bool {
	const tmpfs, ramfs = 0x01021994, 0x858458f6 // see statfs(2)
	var about syscall.Statfs_t
	return syscall.Statfs(dir, &about) == nil && (uint32(about.Type) == tmpfs || uint32(about.Type) == ramfs)
}

// checkWritable spares a long run whose figures could not be saved. It keeps what the file holds.
func checkWritable(path string) error {
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

func writeJSON(path string, value any) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// process is a server that this program started, with all its descendants.
type process struct {
	cmd     *exec.Cmd
	log     string
	started time.Time
	ended   chan struct{}

	readyAfter time.Duration

	peers    []*process // the other nodes of its cluster, whose CPU counts as its own
	database int        // the first process of its PostgreSQL, if it has one
}

// startProcess runs a command in dir. It inherits no setting of a broker, so
// that each has its defaults and no variable can move it off loopback.
func startProcess(dir string, env []string, command ...string) (*process, error) {
	log, err := os.CreateTemp(dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{cmd: exec.Command(command[0], command[1:]...), log: log.Name(), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	p.cmd.Env = append([]string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}, env...)
	for _, name := range []string{"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG"} {
		p.cmd.Env = append(p.cmd.Env, name+"="+os.Getenv(name))
	}
	p.started = now()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has it
		close(p.ended)
	}()
	return p, nil
}

// healthPoll is short because the time to start is measured.
const healthPoll = 500 * time.Microsecond

// await returns once ready succeeds. If it never does, the process is stopped.
func (p *process) await(ctx context.Context, every time.Duration, ready func() error) error {
	for {
		err := ready()
		if err == nil {
			p.readyAfter = since(p.started)
			return nil
		}
		if p.hasEnded() || ctx.Err() != nil || since(p.started) > 2*time.Minute {
			_ = p.stop() // the failure to start is the one to report
			return p.failure(fmt.Errorf("did not start: %w", err))
		}
		napUntil(now().Add(every))
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) failure(err error) error {
	log, _ := os.ReadFile(p.log)
	return fmt.Errorf("%s %w; its output ends:\n%s", filepath.Base(p.cmd.Path), err, log[max(len(log)-2000, 0):])
}

// stop asks the process to end, and kills its tree if it does not.
func (p *process) stop() error {
	if p.hasEnded() {
		return p.failure(fmt.Errorf("ended early, with %v", p.cmd.ProcessState))
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it fails only if the process has ended
	ctx, cancel := context.WithTimeout(context.Background(), 40*time.Second)
	defer cancel()
	select {
	case <-p.ended:
		return nil
	case <-ctx.Done():
		for _, member := range p.tree() {
			_ = syscall.Kill(member.pid, syscall.SIGKILL) // the same
		}
		<-p.ended
		return p.failure(errors.New("did not stop, and was killed"))
	}
}

// procStat is what /proc/PID/stat says of a process.
type procStat struct {
	pid, parent int
	reaped      time.Duration // the CPU time of children that have ended
}

func (p *process) tree() []procStat { return treeOf(p.cmd.Process.Pid) }

func treeOf(root int) []procStat {
	entries, _ := os.ReadDir("/proc")
	var all, tree []procStat
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		text, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue // it has just ended
		}
		fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
		field := func(n int) int { value, _ := strconv.Atoi(fields[n-3]); return value } // numbered as in proc(5)
		const tick = 10 * time.Millisecond
		stat := procStat{pid, field(4), time.Duration(field(16)+field(17)) * tick}
		if all = append(all, stat); pid == root {
			tree = append(tree, stat)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, slices.DeleteFunc(slices.Clone(all), func(s procStat) bool { return s.parent != tree[i].pid })...)
	}
	return tree
}

// cpu returns the user and system time of the whole tree, and of its peers.
func (p *process) cpu() time.Duration {
	total := cpuOfTree(p.cmd.Process.Pid)
	for _, peer := range p.peers {
		total += peer.cpu()
	}
	return total
}

func (p *process) databaseCPU() time.Duration {
	if p.database == 0 {
		return 0
	}
	return cpuOfTree(p.database)
}

func cpuOfTree(root int) (total time.Duration) {
	for _, member := range treeOf(root) {
		total += cpuOf(member.pid) + member.reaped
	}
	return total
}

// cpuOf reads a process's CPU clock, which counts what /proc does but in
// nanoseconds, not ticks. The clock's id is that of clock_getcpuclockid(3).
func cpuOf(pid int) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(int32(^pid<<3|2), &t) // zero for one that has ended, which its parent then counts
	return time.Duration(t.Nano())
}

func (p *process) residentMiB() float64 {
	var pages int
	for _, member := range p.tree() {
		var size, resident int
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", member.pid))
		if _, err := fmt.Sscan(string(text), &size, &resident); err == nil {
			pages += resident
		}
	}
	return float64(pages*os.Getpagesize()) / (1 << 20)
}

// settle waits, five seconds at most, until the tree and its database have used under
// 5% of a core for one window. It returns the tree's CPU time.
func (p *process) settle(ctx context.Context, window time.Duration) time.Duration {
	used, beside := p.cpu(), p.databaseCPU()
	for start := now(); since(start) < 5*time.Second && sleep(ctx, window) == nil; {
		before := used + beside
		if used, beside = p.cpu(), p.databaseCPU(); used+beside-before < window/20 {
			break
		}
	}
	return used
}

// napUntil sleeps in the kernel, since Go rounds a short sleep up to a millisecond.
func napUntil(t time.Time) {
	for left := -since(t); left > 0; left = -since(t) {
		timeout := unix.NsecToTimeval(int64(left))
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // a signal may cut it short
	}
}

// freeAddresses returns different loopback addresses that nothing listens on.
func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer socket.Close()
		addresses = append(addresses, socket.Addr().String())
	}
	return addresses, nil
}

// web uses no proxy, and leaves no connection for a server to look after.
var web = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func healthy(url string) error {
	response, err := web.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gives %s", url, response.Status)
	}
	return nil
}

package backlog

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/journal"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/pebbledb"
	"github.com/peeklock/peeklock/store/pebblestore"
)

// BenchmarkServer fills the real binary over AMQP, kills it, starts it again and
// drains it. The peak is the kernel's high-water mark of resident memory, over
// all of that.
func BenchmarkServer(b *testing.B) {
	binary := filepath.Join(b.TempDir(), "peeklock")
	if out, err := exec.Command("go", "build", "-o", binary, "../../cmd/peeklock").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	forEachShape(b, func(b *testing.B, s shape) {
		n := *messages
		p := &process{b: b, binary: binary, dir: b.TempDir(), sessions: s.sessions}
		p.create(s)
		p.start()
		defer p.kill()
		p.send(shape{sessions: s.sessions}, n, 1) // something to deliver, even if all else is scheduled
		b.ReportMetric(float64(n)/timed(func() { p.send(s, 0, n) }), "fill-msgs/s")
		b.ReportMetric(folderMiB(p.dir), "full-disk-MiB")

		p.kill()
		b.ReportMetric(timed(func() { p.start(); p.receive(newRoll(b, n, 1)) }), "restart-s")
		if s.scheduled {
			p.kill()
			p.makeDue()
			p.start()
		}
		b.ReportMetric(float64(n)/timed(func() { p.receive(newRoll(b, 0, n)) }), "drain-msgs/s")
		reportSpaceReturned(b, p.dir)
		p.kill()
		b.ReportMetric(p.peakMiB, "peak-MiB")
	})
}

type process struct {
	b           *testing.B
	binary, dir string
	sessions    bool

	cmd     *exec.Cmd
	conn    *amqp.Conn
	session *amqp.Session
	peakMiB float64
}

func (p *process) create(s shape) {
	store := must(pebblestore.Open(p.dir))
	defer store.Close()
	ns := must(actors.Open(p.b.Context(), actors.Options{Store: store}))
	defer ns.Close(context.Background())
	must(ns.CreateQueue(p.b.Context(), "backlog", s.config()))
}

// makeDue stores a later time, which broker time never goes back from.
func (p *process) makeDue() {
	db := must(pebbledb.Open(p.dir, pebbledb.Options{}))
	defer db.Close()
	check(db.Commit([]storage.Op{journal.ClockOp(due.Add(dueIn))}))
}

func (p *process) start() {
	p.cmd = exec.Command(p.binary, "serve", "--listen", "127.0.0.1:0", "--data", p.dir)
	out := must(p.cmd.StdoutPipe())
	check(p.cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if to, err := connstr.Parse(lines.Text()); err == nil {
			p.conn = must(amqp.Dial(p.b.Context(), "amqp://"+to.Host, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(to.KeyName, to.Key)}))
			p.session = must(p.conn.NewSession(p.b.Context(), nil))
			return
		}
	}
	p.b.Fatal("the server did not start: ", p.cmd.Wait())
}

func (p *process) kill() {
	if p.cmd.ProcessState != nil {
		return
	}
	_, peak, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))), "VmHWM:")
	var kib float64
	must(fmt.Sscan(peak, &kib))
	p.peakMiB = max(p.peakMiB, kib/1024)
	check(p.cmd.Process.Kill())
	_ = p.cmd.Wait() // it reports the kill
	p.conn.Close()
}

// send keeps many batches in flight, as a flood would.
func (p *process) send(s shape, from, count int) {
	const batchFormat, inFlight = 0x80013700, 32
	ctx := p.b.Context()
	sender := must(p.session.NewSender(ctx, "backlog", nil))
	var receipts []amqp.SendReceipt
	for end := from + count; from < end || len(receipts) > 0; {
		if from >= end || len(receipts) == inFlight {
			if state, ok := must(receipts[0].Wait(ctx)).(*amqp.StateRejected); ok {
				p.b.Fatal(state.Error)
			}
			receipts = receipts[1:]
			continue
		}
		batch := &amqp.Message{Format: batchFormat}
		for ; from < end && len(batch.Data) < batchSize; from++ {
			m := s.message(from)
			wire := amqp.Message{Data: [][]byte{m.Body}, Properties: &amqp.MessageProperties{MessageID: m.MessageID}}
			if s.sessions {
				wire.Properties.GroupID = new(string(m.SessionID))
			}
			if s.scheduled {
				wire.Annotations = amqp.Annotations{"x-opt-scheduled-enqueue-time": m.ScheduledEnqueueTime}
			}
			batch.Data = append(batch.Data, must(wire.MarshalBinary()))
		}
		receipts = append(receipts, must(sender.SendWithReceipt(ctx, batch, nil)))
	}
}

// receive completes the roll's messages, and returns when that is stored.
func (p *process) receive(r *roll) {
	ctx := p.b.Context()
	for r.missing > 0 {
		options, count := &amqp.ReceiverOptions{Credit: int32(min(256, r.missing))}, r.missing
		if p.sessions {
			options.Filters = []amqp.LinkFilter{amqp.NewLinkFilter("com.microsoft:session-filter", 0x137000000C, nil)}
			count = min(max(*messages/100_000, 1), count)
		}
		receiver := must(p.session.NewReceiver(ctx, "backlog", options))
		for range count {
			m := must(receiver.Receive(ctx, nil))
			r.tick(m.GetData())
			check(receiver.AcceptMessage(ctx, m))
		}
		check(receiver.Close(ctx))
	}
	p.send(shape{sessions: p.sessions, scheduled: true}, 0, 1) // confirmed only after all before it
}

package amqp

import (
	"slices"
	"sync"
	"time"
)

const (
	// writeChunk is the most given to one write, so that a slow peer's progress
	// can be told from a stall.
	writeChunk = 256 << 10

	// maxPooled is the largest output buffer worth keeping.
	maxPooled = 2 << 20
)

// A batch is what the writer takes at once. Batches are pooled, so an idle
// connection holds no output buffer.
type batch struct {
	bytes    []byte
	payloads []payloadCount
}

type payloadCount struct {
	link  *Link
	bytes int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// output is the frames on their way to the socket.
type output struct {
	coder        // its out is the bytes of batch, while that is being filled
	batch *batch // nil when nothing waits

	taken, written uint64 // bytes that the writer has taken, and is done with

	conn    *Conn
	writing bool      // the writer is scheduled or running, or has ended
	broken  bool      // a write has failed; the writer's alone
	drained sync.Cond // the reader waits on it

	// run is a disposition held back in case the next delivery can join its range.
	run        Disposition
	runSession *session

	// Reused, so that sending a message allocates nothing.
	flow     Flow
	transfer Transfer
	tag      [16]byte
}

// backlog is how many bytes wait for the socket.
func (o *output) backlog() int { return len(o.out) + int(o.taken-o.written) }

// open makes sure of a batch to append to, and that the writer will take it.
func (o *output) open() {
	if o.batch == nil {
		o.batch = batches.Get().(*batch)
		o.out = o.batch.bytes
		o.wakeWriter()
	}
}

func (o *output) wakeWriter() {
	if !o.writing {
		o.writing = true
		o.conn.workers.Schedule((*writerJob)(o.conn))
	}
}

// countPayload notes that the open batch has n more payload bytes of l.
func (o *output) countPayload(l *Link, n int) {
	counts := o.batch.payloads
	if l.countAt >= len(counts) || counts[l.countAt].link != l {
		l.countAt = len(counts)
		o.batch.payloads = append(o.batch.payloads, payloadCount{link: l})
	}
	o.batch.payloads[l.countAt].bytes += n
}

func (c *Conn) sendHeader(header string) {
	if c.phase != closing {
		c.out.open()
		c.out.out = append(c.out.out, header...)
	}
}

// send appends a frame, or closes the connection if it cannot.
func (c *Conn) send(channel uint16, body Performative) {
	if c.phase == closing {
		return
	}
	if err := c.encode(channel, body); err != nil {
		c.fail(err)
	}
	c.checkOutput()
}

// encode appends a frame, or nothing if it fails.
func (c *Conn) encode(channel uint16, body Performative) (err error) {
	c.endRun()
	o := &c.out
	o.open()
	start := o.beginFrame(channel, body)
	o.endFrame(start)
	if o.r.Err() != nil {
		err = Errorf(InternalError, "cannot encode %s: %v", nameOf(body), o.r.Err())
	} else if size := len(o.out) - start; size > c.frameSize {
		err = Errorf(FrameSizeTooSmall, "%s needs %d bytes; max-frame-size is %d", nameOf(body), size, c.frameSize)
	}
	if err != nil {
		o.coder = coder{out: o.out[:start]}
	}
	return err
}

func (c *Conn) checkOutput() {
	if c.out.backlog()+c.queuedBytes > c.limits.OutputBytes {
		c.fail(overLimit("bytes waiting to be sent to it", c.limits.OutputBytes))
	}
}

// sendSettled settles one delivery, as part of a range when it can.
func (c *Conn) sendSettled(s *session, role Role, id uint32, state *State) {
	o := &c.out
	if o.runSession == s && o.run.Role == role && o.run.Last.Value+1 == id && o.run.State.sameAs(state) {
		o.run.Last.Value = id
		return
	}
	c.endRun()
	o.run = Disposition{Role: role, First: id, Last: Some(id), Settled: true, State: *state}
	if !state.plain() {
		c.send(s.channel, &o.run) // now, while the caller still owns what state points to
		return
	}
	o.runSession = s
	o.open()
	c.checkOutput()
}

func (c *Conn) endRun() {
	if s := c.out.runSession; s != nil {
		c.out.runSession = nil
		_ = c.encode(s.channel, &c.out.run) // a plain state always encodes, and fits any frame
	}
}

// awaitOutput holds the reader back while the peer is not reading. It waits only
// for what is backed up now, so that steady output cannot starve input.
func (c *Conn) awaitOutput() {
	o := &c.out
	if o.backlog() <= c.limits.PauseBytes {
		return
	}
	for goal := o.written + uint64(o.backlog()); o.written < goal && c.phase != closing; {
		o.drained.Wait()
	}
}

// writerJob is the writer. It runs whenever there is output, and once more at the end.
type writerJob Conn

func (j *writerJob) Run() {
	c := (*Conn)(j)
	b, last := c.nextBatch()
	for ; b != nil; b, last = c.nextBatch() {
		c.writeBatch(b)
	}
	if !last {
		return
	}
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // so that the peer hangs up, and the linger ends early
	}
	c.ended.Done()
}

// writeBatch drops the output once a write has failed, but leaves the reader
// some time: the peer's last frames may say that it left in good order.
func (c *Conn) writeBatch(b *batch) {
	o := &c.out
	o.broken = o.broken || c.write(b.bytes) != nil
	c.locked(func() {
		o.written = o.taken
		o.drained.Signal()
		c.watch.writingSince = time.Time{}
		if o.broken {
			c.startLinger()
		}
	})
	if !o.broken {
		for _, p := range b.payloads {
			c.guard(func() { c.handler.Written(p.link, p.bytes) })
		}
	}
	if cap(b.bytes) <= maxPooled {
		clear(b.payloads)
		b.bytes, b.payloads = b.bytes[:0], b.payloads[:0]
		batches.Put(b)
	}
}

// nextBatch returns nil if nothing waits, and then says whether that is for good.
func (c *Conn) nextBatch() (_ *batch, last bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := &c.out
	if o.batch == nil {
		o.writing = c.phase == closing
		return nil, o.writing
	}
	c.endRun()
	b := o.batch
	b.bytes, o.out, o.batch = o.out, nil, nil
	o.taken += uint64(len(b.bytes))
	return b, false
}

func (c *Conn) write(b []byte) error {
	for chunk := range slices.Chunk(b, writeChunk) {
		now := c.clock.Now()
		c.locked(func() { c.watch.writingSince, c.watch.lastSent = now, now })
		if _, err := c.socket.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

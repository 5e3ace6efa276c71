package main

import (
	"context"
	"fmt"
	"io"
)

// progress reports a long copy, and stops it when its context ends.
type progress struct {
	ctx   context.Context
	from  io.Reader
	out   io.Writer
	total int64
}

const progressStep = 256 << 20

func newProgress(ctx context.Context, from io.Reader, out io.Writer) *progress {
	return &progress{ctx: ctx, from: from, out: out}
}

func (p *progress) Read(b []byte) (int, error) {
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := p.from.Read(b)
	if p.total += int64(n); p.total%progressStep < int64(n) {
		fmt.Fprintln(p.out, byteSize(p.total), "so far")
	}
	return n, err
}

func byteSize(n int64) string {
	if n < 1<<20 {
		return fmt.Sprintf("%d bytes", n)
	}
	return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
}

package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestLedger(t *testing.T) {
	flipped := func(body []byte, at int) []byte {
		body = bytes.Clone(body)
		body[at] ^= 1
		return body
	}
	// The second reader is given these in place of the last message.
	for _, c := range []struct {
		name    string
		instead func(last, first []byte) [][]byte
		want    string
	}{
		{"all once", func(last, _ []byte) [][]byte { return [][]byte{last} }, "<nil>"},
		{"a loss", func(_, _ []byte) [][]byte { return nil }, "1 messages were lost"},
		{"a duplicate", func(last, _ []byte) [][]byte { return [][]byte{last, last} }, "message 199 arrived twice"},
		{"a duplicate that makes up for a loss", func(_, first []byte) [][]byte { return [][]byte{first} }, "message 0 arrived twice"},
		{"a changed number", func(last, _ []byte) [][]byte { return [][]byte{flipped(last, 0)} }, "corrupted"},
		{"changed content", func(last, _ []byte) [][]byte { return [][]byte{flipped(last, 40)} }, "corrupted"},
		{"a short body", func(last, _ []byte) [][]byte { return [][]byte{last[:3]} }, "corrupted"},
		{"a long body", func(last, _ []byte) [][]byte { return [][]byte{append(last, 0)} }, "corrupted"},
		{"another run's", func(last, _ []byte) [][]byte { return [][]byte{last, newLedger(64, 1).newBody(now())} }, "another run"},
	} {
		t.Run(c.name, func(t *testing.T) {
			l := newLedger(64, 2)
			var bodies [][]byte
			for range 200 {
				bodies = append(bodies, l.newBody(now()))
			}
			for _, body := range bodies {
				l.arrive(0, body, now())
			}
			for _, body := range append(c.instead(bodies[199], bodies[0]), bodies[:199]...) {
				l.arrive(1, body, now())
			}
			if _, err := l.await(t.Context(), 0); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
		})
	}
}

func TestLatencyCountsFromWhenASendWasDue(t *testing.T) {
	l := newLedger(64, 1)
	l.timed = true
	l.arrive(0, l.newBody(l.epoch.Add(1000)), l.epoch.Add(8000))
	if len(l.latencies) != 1 || l.latencies[0] != 7 {
		t.Errorf("got %v µs, want 7", l.latencies)
	}
}

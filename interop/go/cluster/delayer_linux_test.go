package cluster

import (
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

// A delayer is a proxy that holds a connection's bytes from where a word is among
// them, even after their sender has gone, as a slow network might.
type delayer struct {
	word              atomic.Pointer[string]
	holding, answered chan struct{}
	release           func()
}

// holdFrom sets the word. The empty one holds everything.
func (d *delayer) holdFrom(word string) { d.word.Store(&word) }

// startWithDelayer starts the nodes, with a delayer between one of them and the database.
func (c *cluster) startWithDelayer(n *node) *delayer {
	t, target := c.t, c.database.Addr
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	released, release := context.WithCancel(t.Context())
	d := &delayer{holding: make(chan struct{}, 1), answered: make(chan struct{}, 1), release: release}
	var running sync.WaitGroup
	carry := func(near, far net.Conn) {
		defer context.AfterFunc(t.Context(), func() { near.Close(); far.Close() })()
		defer near.Close()
		defer far.Close()
		ended := make(chan struct{})
		running.Go(func() {
			_, _ = io.Copy(forgiving{near}, far)
			close(ended)
		})
		var seen []byte
		held := false
		for chunk := make([]byte, 64<<10); ; {
			n, err := near.Read(chunk)
			seen = append(seen[max(0, len(seen)-100):], chunk[:n]...) // a word may be split between reads
			if word := d.word.Load(); word != nil && released.Err() == nil && bytes.Contains(seen, []byte(*word)) {
				held = true
				notify(d.holding)
				<-released.Done()
			}
			if _, failed := far.Write(chunk[:n]); err != nil || failed != nil {
				break
			}
		}
		// The database carries out all that it was sent before it hangs up.
		_ = far.(*net.TCPConn).CloseWrite()
		if <-ended; held {
			notify(d.answered)
		}
	}
	running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", target); err != nil {
				near.Close()
			} else {
				running.Go(func() { carry(near, far) })
			}
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	n.store = strings.Replace(n.store, target, listener.Addr().String(), 1)
	// One at a time, since without the epoch check each would make a certificate authority of its own.
	for i, next := range c.nodes {
		next.start()
		c.settle(c.nodes[:i+1]...)
	}
	return d
}

// forgiving takes what is written for a reader that has gone.
type forgiving struct{ to io.Writer }

func (f forgiving) Write(b []byte) (int, error) {
	_, _ = f.to.Write(b)
	return len(b), nil
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

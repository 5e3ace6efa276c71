package postgres_test

import (
	"bytes"
	"context"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// proxy is the network between a store and its database.
type proxy struct {
	url, host string
	silent    atomic.Bool // it passes nothing on, and closes nothing

	mu     sync.Mutex
	marker []byte
	caught chan *call
	open   context.Context // nil while it is cut
	hangUp context.CancelFunc
}

// call is a request that the proxy has held back. Nothing more passes on its connection.
type call struct {
	request          []byte
	client, database net.Conn
	held             atomic.Bool
	answers          chan []byte
}

func newProxy(t *testing.T, target string) *proxy {
	address, err := url.Parse(target)
	must(t, err)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	host := address.Host
	address.Host = socket.Addr().String()
	p := &proxy{url: address.String(), host: address.Host, caught: make(chan *call, 1)}
	p.mend()
	var workers sync.WaitGroup
	workers.Go(func() {
		for {
			client, err := socket.Accept()
			if err != nil {
				return
			}
			workers.Go(func() { p.serve(client, host) })
		}
	})
	t.Cleanup(func() {
		socket.Close()
		p.cut()
		workers.Wait()
	})
	return p
}

func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangUp()
	p.open = nil
}

func (p *proxy) mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open, p.hangUp = context.WithCancel(context.Background())
}

// catch starts a call, and holds back its request, which it knows by a marker.
func (p *proxy) catch(marker []byte, start func() error) (*call, <-chan error) {
	p.mu.Lock()
	p.marker = marker
	p.mu.Unlock()
	result := make(chan error, 1)
	go func() { result <- start() }()
	return <-p.caught, result
}

func (p *proxy) isMarked(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	marked := p.marker != nil && bytes.Contains(request, p.marker)
	if marked {
		p.marker = nil
	}
	return marked
}

func (p *proxy) serve(client net.Conn, host string) {
	defer client.Close()
	p.mu.Lock()
	open := p.open
	p.mu.Unlock()
	if open == nil {
		return
	}
	database, err := net.Dial("tcp", host)
	if err != nil {
		return
	}
	defer context.AfterFunc(open, func() { client.Close() })()
	c := &call{client: client, database: database, answers: make(chan []byte, 16)}
	var answering sync.WaitGroup
	answering.Go(func() {
		defer client.Close()
		p.pass(database, client, func(answer []byte) bool {
			held := c.held.Load()
			if held {
				c.answers <- bytes.Clone(answer)
			}
			return !held
		})
	})
	p.pass(client, database, func(request []byte) bool {
		if !c.held.Load() && p.isMarked(request) {
			c.request = bytes.Clone(request)
			c.held.Store(true)
			p.caught <- c
			return false // even if the test has already delivered it, and let the connection go on
		}
		return !c.held.Load()
	})
	if c.held.Load() {
		<-open.Done()
	}
	database.Close()
	answering.Wait()
}

func (p *proxy) pass(from, to net.Conn, allow func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !p.silent.Load() && allow(buffer[:n]) {
			_, _ = to.Write(buffer[:n]) // its reader meets the same fault
		}
	}
}

// deliver lets the database have all of the request, and returns its answer, which the client never gets.
func (c *call) deliver(t *testing.T) (answer []byte) {
	t.Helper()
	_, err := c.database.Write(c.request)
	must(t, err)
	for !bytes.HasSuffix(answer, []byte("Z\x00\x00\x00\x05I")) { // ReadyForQuery
		answer = append(answer, <-c.answers...)
	}
	return answer
}

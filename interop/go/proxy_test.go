package interop

import (
	"io"
	"net"
	"sync"
	"testing"
)

// proxy stands between clients and a server, to play a failing network.
type proxy struct {
	listener net.Listener
	copiers  sync.WaitGroup

	mu     sync.Mutex
	target string
	muted  bool
	conns  []net.Conn
}

func startProxy(t *testing.T, target string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{listener: listener, target: target}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.forward(client)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.cut(target)
		p.copiers.Wait()
	})
	return p
}

func (p *proxy) addr() string { return p.listener.Addr().String() }

func (p *proxy) forward(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		client.Close()
		return
	}
	p.conns = append(p.conns, client, server)
	p.copiers.Go(func() {
		_, _ = io.Copy(server, client)
		server.Close()
	})
	p.copiers.Go(func() {
		_, _ = io.Copy(replies{p, client}, server)
		if !p.isMuted() {
			client.Close()
		}
	})
}

// mute drops all that the server says from now on, even that it has hung up.
func (p *proxy) mute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.muted = true
}

func (p *proxy) isMuted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.muted
}

// cut ends every connection without a goodbye. New ones reach target.
func (p *proxy) cut(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
	p.target, p.muted, p.conns = target, false, nil
}

// replies is the way back to a client.
type replies struct {
	proxy  *proxy
	client net.Conn
}

func (r replies) Write(b []byte) (int, error) {
	if r.proxy.isMuted() {
		return len(b), nil
	}
	return r.client.Write(b)
}

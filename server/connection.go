package server

import (
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/connstr"
)

// ConnectionString returns what an SDK needs to reach the first listener with
// every right. It contains the root key. It asks for TLS only if plain text
// would be refused at the host that it names.
func (s *Server) ConnectionString() string { return s.connection(s.needsTLS()).String() }

// TLSConnectionString is like [Server.ConnectionString], and always asks for TLS.
func (s *Server) TLSConnectionString() string { return s.connection(true).String() }

// PrintableConnectionStrings returns [Server.ConnectionString], and then
// one with TLS for other machines, if they cannot use the first. Both
// have a placeholder for a root key that the operator chose, and so need not be told.
func (s *Server) PrintableConnectionStrings() (all []string) {
	connections := []connstr.Connection{s.connection(s.needsTLS())}
	if s.refusesPlainText() && !s.needsTLS() {
		connections = append(connections, s.remoteConnection())
	}
	for _, c := range connections {
		if s.access.rootIsChosen && !isWellKnown(s.access.root) {
			c.Key = "<your root key>"
		}
		all = append(all, c.String())
	}
	return all
}

func (s *Server) refusesPlainText() bool {
	return !s.local && !s.config.AllowPlaintext && !s.config.Dev
}

func (s *Server) needsTLS() bool {
	ip := s.sockets[0].Addr().(*net.TCPAddr).IP
	return s.refusesPlainText() && !ip.IsLoopback() && (!ip.IsUnspecified() || len(s.config.Hosts) > 0)
}

func (s *Server) connection(secure bool) connstr.Connection {
	return s.connectionTo(s.sockets[0].Addr().(*net.TCPAddr), secure, "localhost")
}

func (s *Server) baseURL() string {
	c := s.connection(s.needsTLS())
	if c.TLS {
		return "https://" + c.Host
	}
	return "http://" + c.Host
}

// remoteConnection leads to the first listener that another machine can reach.
func (s *Server) remoteConnection() connstr.Connection {
	machine, _ := os.Hostname() // without one, only --host can give a name
	if certs.CheckHost(machine) != nil {
		machine = "localhost"
	}
	for _, socket := range s.sockets {
		if addr := socket.Addr().(*net.TCPAddr); !addr.IP.IsLoopback() {
			return s.connectionTo(addr, true, machine)
		}
	}
	return s.connection(true)
}

// connectionTo calls the server fallback where addr is no use as a name.
func (s *Server) connectionTo(addr *net.TCPAddr, secure bool, fallback string) connstr.Connection {
	host := addr.IP.String()
	switch {
	case secure && s.identity.certName != "":
		host = s.identity.certName
	case len(s.config.Hosts) > 0 && !addr.IP.IsLoopback():
		host = strings.Trim(s.config.Hosts[0], "[]")
	case addr.IP.IsUnspecified(), secure && host == "127.0.0.1": // Node takes no address as a TLS name
		host = fallback
	}
	return connstr.Connection{Host: net.JoinHostPort(host, strconv.Itoa(addr.Port)), KeyName: s.access.root.Name, Key: s.access.root.Secret, TLS: secure}
}

package server

import (
	"net"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/connstr"
)

// ConnectionString returns what an SDK needs to reach the first listener with
// every right. It contains the root key. It asks for TLS if the server refuses
// plain text from some of those who can reach it.
func (s *Server) ConnectionString() string { return s.connection(s.needsTLS()).String() }

// TLSConnectionString is like [Server.ConnectionString], and always asks for TLS.
func (s *Server) TLSConnectionString() string { return s.connection(true).String() }

// PrintableConnectionString is [Server.ConnectionString] with a placeholder for
// a root key that the operator chose, and so need not be told.
func (s *Server) PrintableConnectionString() string {
	c := s.connection(s.needsTLS())
	if s.access.rootIsChosen && !isWellKnown(s.access.root) {
		c.Key = "<your root key>"
	}
	return c.String()
}

func (s *Server) needsTLS() bool { return !s.local && !s.config.AllowPlaintext && !s.config.Dev }

func (s *Server) connection(secure bool) connstr.Connection {
	addr := s.sockets[0].Addr().(*net.TCPAddr)
	host := addr.IP.String()
	switch {
	case secure && s.identity.certName != "":
		host = s.identity.certName
	case len(s.config.Hosts) > 0 && !addr.IP.IsLoopback():
		host = strings.Trim(s.config.Hosts[0], "[]")
	case addr.IP.IsUnspecified():
		host = "localhost"
	}
	return connstr.Connection{Host: net.JoinHostPort(host, strconv.Itoa(addr.Port)), KeyName: s.access.root.Name, Key: s.access.root.Secret, TLS: secure}
}

// Package porttest keeps a port for a test's server, before it starts and while it is down.
package porttest

import "net"

// Reserve returns a free HOST:PORT that the system gives to nobody else until release
// is called. A server that names it, and sets SO_REUSEADDR as servers do, can listen there.
//
// What holds the port is an idle connection, whose listener has been closed.
func Reserve(host string) (address string, release func(), err error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return "", nil, err
	}
	defer listener.Close()
	address = listener.Addr().String()
	caller, err := net.Dial("tcp", address)
	if err != nil {
		return "", nil, err
	}
	holder, err := listener.Accept()
	if err != nil {
		caller.Close()
		return "", nil, err
	}
	return address, func() {
		caller.Close()
		holder.Close()
	}, nil
}

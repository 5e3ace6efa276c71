package porttest

import (
	"errors"
	"net"
	"net/netip"
	"syscall"
	"testing"
)

func TestAPortStaysTakenWhileItsServerComesAndGoes(t *testing.T) {
	address, release, err := Reserve("127.0.0.1")
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	// A client's socket has no SO_REUSEADDR, so it is refused any port that the system would not hand out.
	stranger := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address))}
	for range 2 {
		if _, err := stranger.Dial("tcp", address); !errors.Is(err, syscall.EADDRINUSE) {
			t.Fatalf("taking the port gave %v", err)
		}
		server, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		server.Close()
	}
}

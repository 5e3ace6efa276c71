package listener

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

func gatheringPair(t *testing.T, wanted func() bool) (client net.Conn, server *gatherer) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	if client, err = net.Dial("tcp", socket.Addr().String()); err != nil {
		t.Fatal(err)
	}
	raw, err := socket.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); raw.Close() })
	server = &gatherer{TCPConn: raw.(*net.TCPConn), wanted: wanted, onBeat: true}
	if err := setLowWater(server.TCPConn, quietMark); err != nil {
		t.Fatal(err)
	}
	return client, server
}

func TestGathererPassesEveryByteWhileItStartsAndStops(t *testing.T) {
	var calls atomic.Int32
	client, server := gatheringPair(t, func() bool { return calls.Add(1)%10 < 7 })
	sent := bytes.Repeat([]byte("0123456789abcdefg"), 20_000)
	go func() {
		defer client.Close()
		for i := 0; i < len(sent); i += 17 {
			if _, err := client.Write(sent[i : i+17]); err != nil {
				return
			}
		}
	}()
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d of %d bytes, %v", len(got), len(sent), err)
	}
}

// A mark that stayed up would hide a lone byte for ever, and a deadline that
// stayed would end the connection.
func TestGathererHearsALoneByteAfterSilence(t *testing.T) {
	client, server := gatheringPair(t, func() bool { return true })
	if _, err := server.readOnBeat(make([]byte, 8)); err == nil {
		t.Fatal("silence did not time out")
	}
	asked := make(chan struct{})
	server.wanted = func() bool { close(asked); return false }
	go func() {
		<-asked
		_, _ = client.Write([]byte("x"))
	}()
	if n, err := server.Read(make([]byte, 8)); n != 1 || err != nil || server.onBeat {
		t.Fatalf("read %d bytes, %v; on the beat: %v", n, err, server.onBeat)
	}
}

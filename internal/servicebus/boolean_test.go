package servicebus

import (
	"slices"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestPythonsBooleansArriveAsJavaScriptReadsThem(t *testing.T) {
	properties := func(values ...[]byte) []byte {
		b, start := codec.BeginMap(codec.AppendDescriptor(nil, codec.SectionApplicationProperties))
		for i, value := range values {
			b = append(codec.AppendString(b, string(rune('a'+i))), value...)
		}
		return codec.EndMap(b, start, len(values))
	}
	lookalike := []byte{0xa0, 2, 0x56, 1} // a binary
	inWorld(t, func(w *world) {
		c := w.login()
		sender, receiver := c.attach(to("q")), c.attach(from("q"))
		c.Credit(receiver, 0, 2, false)
		for long, short := range map[byte]byte{0: 0x42, 1: 0x41} {
			c.send(sender, slices.Concat(properties([]byte{0x56, long}, lookalike), data("a")))
			w.equal(c.receive("a", 0).sections.ApplicationProperties, properties([]byte{short}, lookalike))
		}
	})
}

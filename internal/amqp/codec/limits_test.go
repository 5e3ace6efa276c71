package codec_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func listOfCopies(element []byte, n int) []byte {
	b, start := codec.BeginList(nil)
	return codec.EndList(append(b, bytes.Repeat(element, n)...), start, n)
}

func TestElementsAreBoundedOverAWholeValue(t *testing.T) {
	sixteenNulls, half := unhex("e0 02 10 40"), listOfCopies(unhex("40"), codec.MaxElements/2-1)
	for name, c := range map[string]struct {
		element []byte
		most    int
		want    string
	}{
		"arrays of no bytes": {sixteenNulls, 16, "256 elements that take no bytes"},
		"long lists":         {half, 2, "elements in all"},
	} {
		if _, err := codec.Validate(listOfCopies(c.element, c.most)); err != nil {
			t.Errorf("%s, at the limit: %v", name, err)
		}
		over := listOfCopies(c.element, c.most+1)
		_, _, errDecode := codec.Decode(over)
		_, errValidate := codec.Validate(over)
		section := append(codec.AppendDescriptor(nil, codec.SectionSequence), listOfCopies(c.element, 1)...)
		_, errSplit := codec.SplitMessage(bytes.Repeat(section, c.most+1))
		for _, err := range []error{errDecode, errValidate, errSplit} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
	}
}

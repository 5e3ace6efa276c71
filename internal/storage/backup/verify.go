package backup

import (
	"bufio"
	"io"
)

// Verify reads a stream to its end, and fails if Restore would refuse it.
func Verify(r io.Reader) error {
	in := &decoder{r: bufio.NewReaderSize(r, bufferBytes)}
	err := in.header()
	for more := true; more && err == nil; {
		_, more, err = in.record()
	}
	return err
}

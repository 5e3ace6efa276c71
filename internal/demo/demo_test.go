package demo

import (
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// After changing a story: go run ./cmd/peeklock demo > internal/demo/testdata/demo.txt
func TestTheStoriesComeOutAsWritten(t *testing.T) {
	want, err := os.ReadFile("testdata/demo.txt")
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := Run(t.Context(), &got); err != nil || got.String() != strings.ReplaceAll(string(want), "\r\n", "\n") {
		t.Fatalf("%v\n%s", err, &got)
	}
}

//go:build matrix

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/server/servertest"
)

const (
	// The cases that every SDK can write, those that need a choice of AMQP type, and .NET's.
	commonCases    = " body-data body-value-string body-value-map body-sequence fields string bool null int uint ulong double timestamp binary"
	typedCases     = " byte short long ubyte ushort float uuid"
	describedCases = " timespan uri datetime-offset"

	// noToolchain is the exit status of a run script that cannot run here.
	noToolchain = 77
)

// writes pins the cases that each SDK can write, so that none can quietly send fewer.
var writes = map[string]string{
	"javascript": commonCases,
	"go":         commonCases + typedCases,
	"python":     commonCases + typedCases + describedCases,
	"java":       commonCases + typedCases + describedCases,
}

// Each SDK sends to a topic of its name, which has a subscription for each SDK.
// They take turns, since two runs of one script would both fetch its packages.
func TestMatrix(t *testing.T) {
	server := servertest.Start(t)
	for producer, cases := range writes {
		t.Run("from "+producer, func(t *testing.T) {
			topic, err := server.Namespace.CreateTopic(t.Context(), producer, broker.TopicConfig{})
			check(t, err)
			for consumer := range writes {
				_, err := topic.CreateSubscription(t.Context(), consumer, broker.SubscriptionConfig{})
				check(t, err)
			}
			if producer == "go" {
				connect(t, server.ConnectionString, producer).sendMatrix()
			} else {
				runMatrix(t, producer, "send", server.ConnectionString, producer)
			}
			for consumer := range writes {
				t.Run("to "+consumer, func(t *testing.T) {
					var checked []string
					if consumer == "go" {
						checked = connect(t, server.ConnectionString, producer).checkMatrix(producer, consumer)
					} else {
						checked = runMatrix(t, consumer, "check", server.ConnectionString, producer, consumer)
					}
					want := strings.Fields(cases)
					slices.Sort(want)
					slices.Sort(checked)
					equal(t, "checked", checked, want)
				})
			}
		})
	}
}

// runMatrix returns the words that an SDK's run script prints.
func runMatrix(t *testing.T, sdk string, args ...string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience) // it may have packages to fetch
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join("..", sdk, "run"), append([]string{"matrix"}, args...)...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, 10*time.Second
	stdout, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noToolchain && os.Getenv("CI") != "true" {
		fmt.Fprintf(os.Stderr, "SKIPPED: %s: %s", t.Name(), &stderr) // a skip's own message needs -v
		t.SkipNow()
	}
	if err != nil {
		t.Fatalf("%s/run matrix %s: %v\n%s%s", sdk, args[0], err, stdout, &stderr)
	}
	return strings.Fields(string(stdout))
}

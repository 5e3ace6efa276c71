package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

// heldLog is a log that holds the given bodies.
type heldLog struct {
	logClient
	bodies [][]byte
}

func (heldLog) Close() error { return nil }

func (l heldLog) replay(_ context.Context, found func([]byte)) error {
	for _, body := range l.bodies {
		found(body)
	}
	return nil
}

func TestALogMustHoldEachEventOnce(t *testing.T) {
	for want, held := range map[string][]int{"<nil>": {1, 0}, "1 messages were lost": {1}, "arrived twice": {0, 1, 1}} {
		sent := newLedger(64, 1)
		bodies := [][]byte{sent.newBody(now()), sent.newBody(now())}
		var log heldLog
		for _, i := range held {
			log.bodies = append(log.bodies, bodies[i])
		}
		server := &instance{dialLog: func(context.Context) (logClient, error) { return log, nil }}
		if err := checkLog(t.Context(), server, sent); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("holding %v: got %v, want %s", held, err, want)
		}
	}
}

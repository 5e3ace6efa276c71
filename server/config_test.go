package server

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
)

func TestANodeWarnsIfOnlyItsOwnMachineCanReachIt(t *testing.T) {
	for _, c := range []struct {
		etcd, listen, advertise string
		warns                   bool
	}{
		{"etcd1:2379", "", "", true},
		{"127.0.0.1:2379,10.0.0.2:2379", "127.0.0.1:7400", "", true},
		{"etcd1:2379", "10.0.0.11:7400", "", false},
		{"etcd1:2379", "", "tunnel:7400", false},
		{"localhost:2379,[::1]:2379", "", "", false},
	} {
		var log bytes.Buffer
		must(Config{
			Store: "postgres://u@127.0.0.1:1/db", Cluster: "etcd://" + c.etcd, NodeListen: c.listen, NodeAdvertise: c.advertise,
			Logger: slog.New(slog.NewTextHandler(&log, nil)),
		}.prepare())
		if strings.Contains(log.String(), "--node-listen") != c.warns {
			t.Errorf("%+v logged %q", c, &log)
		}
	}
}

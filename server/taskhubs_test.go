package server

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/peeklock/peeklock/internal/depot"
	"github.com/peeklock/peeklock/internal/taskhub/pb"
)

func startOrchestration(t *testing.T, s *Server) codes.Code {
	conn := must(grpc.NewClient(s.Addrs()[0].String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	defer conn.Close()
	return status.Code(conn.Invoke(t.Context(), "/TaskHubSidecarService/StartInstance", &pb.CreateInstanceRequest{Name: "order"}, &pb.Empty{}))
}

func TestDurableTaskNeedsNoTokenOnlyWhereTheWellKnownKeyWorks(t *testing.T) {
	for name, c := range map[string]struct {
		config Config
		want   codes.Code
	}{
		"by default":      {Config{Memory: true}, codes.OK},
		"with a root key": {Config{Memory: true, RootKey: "top-secret"}, codes.Unauthenticated},
		"in development":  {Config{Memory: true, RootKey: "top-secret", Dev: true}, codes.OK},
	} {
		s := must(start(t, c.config))
		got := startOrchestration(t, s)
		if stored := len(depot.List(s.namespace, "taskhub/")) > 0; got != c.want || stored != (c.want == codes.OK) {
			t.Errorf("%s: got %v, and a hub %v; want %v", name, got, stored, c.want)
		}
	}
}

func TestTaskHubsHaveMetricsAndAResetEmptiesThem(t *testing.T) {
	o := &observed{Server: must(start(t, Config{Memory: true, Dev: true, Queues: []Queue{{Name: "orders"}}})), t: t}
	expect := func(lines ...string) {
		t.Helper()
		text := o.call("", http.StatusOK, "GET", "/metrics", "")
		for _, line := range lines {
			if !strings.Contains(text, "\npeeklock_taskhub_"+line+"\n") {
				t.Errorf("the metrics lack %s", line)
			}
		}
	}
	o.call("", http.StatusOK, "PUT", "/-/api/taskhub/binding?binding=b", `{"source": "orders", "orchestration": "order"}`)
	startOrchestration(t, o.Server)
	expect(
		`instances{hub="default",status="pending"} 1`, `work_items{hub="default",kind="orchestration",state="queued"} 1`, `workers{hub="default"} 0`,
		`binding_duplicates_total{binding="b",entity="orders",hub="default"} 0`, `binding_run_seconds_count{binding="b",entity="orders",hub="default"} 0`,
	)
	o.call("", http.StatusOK, "POST", "/-/api/reset", "")
	expect(`instances{hub="default",status="pending"} 0`, `binding_runs{binding="b",entity="orders",hub="default",status="failed"} 0`)
}

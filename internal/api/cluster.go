package api

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

func (c *call) cluster() (answer wire.Cluster, err error) {
	if c.Node == "" {
		return answer, &wire.Refusal{Status: http.StatusNotFound, Why: "this server is no node of a cluster: it was started without --cluster"}
	}
	answer.Self = c.Node
	answer.Nodes, answer.Services, answer.Entities, err = c.plumbing.Owners(c.ctx)
	if errors.Is(err, broker.ErrUnavailable) {
		err = &wire.Refusal{Status: http.StatusServiceUnavailable, Why: "the node " + c.Node + " cannot reach the database, which has the list of nodes and owners: its log has the cause"}
	}
	return answer, err
}

// NeedsServices reports whether a request must be served by the node of a cluster that runs
// the services. A receive and its settlement meet there too, since a loan is in one node's memory.
func NeedsServices(r *http.Request) bool {
	path, ours := strings.CutPrefix(r.URL.Path, prefix+"/")
	first, _, _ := strings.Cut(path, "/")
	return ours && (path == "messages/receive" || path == "messages/settle" ||
		slices.Contains([]string{"config", "eventgrid", "taskhub", "taskhubs", "workflow", "workflows"}, first))
}

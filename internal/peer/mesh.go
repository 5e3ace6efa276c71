// Package peer is how the nodes of a cluster talk: what they need of the network,
// and the link on which one node's commands reach another's actors.
package peer

import (
	"context"
	"errors"
	"net"
)

// ErrOtherName comes from dialling a node that has this cluster's authority, and so its store.
var ErrOtherName = errors.New("its cluster has another name")

// Mesh is a node's view of the others. Nothing that it says is trusted for safety:
// a wrong answer costs only time. It is safe for concurrent use.
type Mesh interface {
	// Self is this node's address, which does not change.
	Self() string

	// Members returns the sorted addresses of the nodes that seem to be there. While
	// membership cannot be reached, it is the last that was known. It does not wait.
	Members() []string

	// Connected reports whether membership has answered in the last few seconds.
	Connected() bool

	// Changed has a value waiting whenever Members has changed. It has one reader.
	Changed() <-chan struct{}

	// Place chooses one of some addresses for a key. All nodes choose alike, keys
	// spread evenly, and a node's coming or going moves only its own share.
	Place(key string, among []string) string

	// Dial opens a stream to another node's listener for a purpose. Both ends have
	// proved that they belong to the cluster. Deadlines work, and Close unblocks both
	// reading and writing. It does not notice by itself that the other end is paused.
	// The stream outlives ctx.
	Dial(ctx context.Context, address, purpose string) (net.Conn, error)

	// Listen may be called once for each purpose.
	Listen(purpose string) net.Listener

	// Leave takes this node from the others' members, soon. Streams go on working.
	Leave()
}

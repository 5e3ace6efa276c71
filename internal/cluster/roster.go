package cluster

import (
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/remote"
)

// A roster is Proto.Actor's member list, in a form that any goroutine may read.
//
// The cluster around that list is never started, since nothing here would send a
// message by its remoting, and starting it does harm. It replaces gRPC's global
// logger without a lock, which races with all other gRPC in the process. Its gossip
// bans for good a member that was silent for 20 seconds, even one that etcd still
// has, so a partition would never heal. It also panics if the port is taken.
type roster struct {
	cluster *protocluster.Cluster
	log     *slog.Logger
	current atomic.Pointer[[]string]
	changed chan struct{}
}

func newRoster(name string, log *slog.Logger) *roster {
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	config := protocluster.Configure(name, nil, nil, remote.Configure("", 0))
	r := &roster{cluster: protocluster.New(system, config), log: log, changed: make(chan struct{}, 1)}
	r.cluster.Remote = remote.NewRemote(system, config.RemoteConfig) // it holds the ids that have left
	r.current.Store(new([]string))
	system.EventStream.Subscribe(func(event any) {
		if topology, ok := event.(*protocluster.ClusterTopology); ok {
			r.publish(topology)
		}
	})
	return r
}

// update takes the members' ids, by address. An id that has once been left out is
// ignored from then on.
func (r *roster) update(ids map[string]string) {
	var members protocluster.Members
	for address, id := range ids {
		host, port, _ := net.SplitHostPort(address)
		number, _ := strconv.ParseUint(port, 10, 16)
		members = append(members, &protocluster.Member{Id: id, Host: host, Port: int32(number)})
	}
	r.cluster.MemberList.UpdateClusterTopology(members)
}

func (r *roster) publish(topology *protocluster.ClusterTopology) {
	var addresses []string
	for _, m := range topology.Members {
		addresses = append(addresses, net.JoinHostPort(m.Host, strconv.Itoa(int(m.Port))))
	}
	slices.Sort(addresses)
	if slices.Equal(addresses, *r.current.Swap(&addresses)) {
		return
	}
	r.log.Debug("the cluster's members changed", "members", addresses)
	nudge(r.changed)
}

func (r *roster) addresses() []string { return slices.Clone(*r.current.Load()) }

func (r *roster) close() { r.cluster.ActorSystem.Shutdown() }

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

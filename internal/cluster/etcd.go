package cluster

import (
	"context"
	"crypto/tls"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

// An etcd is a connection to one of etcd's members, through its generated client.
// The full client spreads calls over all members, silent ones too, and reports any
// failure to connect as a timeout.
type etcd struct{ conn *grpc.ClientConn }

func dialEtcd(endpoint string, config *tls.Config) (etcd, error) {
	transport := insecure.NewCredentials()
	if config != nil {
		transport = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	return etcd{conn}, err
}

// claim puts a key under a new lease, and returns the lease.
func (e etcd) claim(ctx context.Context, key string, value []byte) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseLife) // these wait for a disk
	defer cancel()
	lease, err := pb.NewLeaseClient(e.conn).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(leaseLife / time.Second)})
	if err != nil {
		return 0, err
	}
	_, err = pb.NewKVClient(e.conn).Put(ctx, &pb.PutRequest{Key: []byte(key), Value: value, Lease: lease.ID})
	return lease.ID, err
}

// renew reports whether the lease was still there.
func (e etcd) renew(ctx context.Context, lease int64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	stream, err := pb.NewLeaseClient(e.conn).LeaseKeepAlive(ctx)
	if err != nil {
		return false, err
	}
	_ = stream.Send(&pb.LeaseKeepAliveRequest{ID: lease}) // Recv has the cause
	answer, err := stream.Recv()
	return answer.GetTTL() > 0, err
}

func (e etcd) revoke(ctx context.Context, lease int64) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	_, err := pb.NewLeaseClient(e.conn).LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: lease})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

// list returns the keys in a folder, whose name ends in a slash. A member of etcd
// that has lost its quorum does not answer.
func (e etcd) list(ctx context.Context, folder string) ([]*mvccpb.KeyValue, error) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	answer, err := pb.NewKVClient(e.conn).Range(ctx, &pb.RangeRequest{Key: []byte(folder), RangeEnd: endOf(folder)})
	return answer.GetKvs(), err
}

// watch calls changed once it has begun and after each change in a folder, until
// ctx or the connection ends.
func (e etcd) watch(ctx context.Context, folder string, changed func()) {
	stream, err := pb.NewWatchClient(e.conn).Watch(ctx)
	if err != nil {
		return
	}
	create := &pb.WatchCreateRequest{Key: []byte(folder), RangeEnd: endOf(folder)}
	err = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
	for err == nil {
		_, err = stream.Recv()
		changed()
	}
}

func endOf(folder string) []byte { return append([]byte(folder[:len(folder)-1]), '/'+1) }

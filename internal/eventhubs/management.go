package eventhubs

import (
	"context"
	"strconv"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/manage"
)

const hubType, partitionType = "com.microsoft:eventhub", "com.microsoft:partition"

// Manage implements dialect.Guest. The Go SDK fails without any one of the keys, or on another type.
func (f *Front) Manage(ctx context.Context, name string, property func(string) string) (codec.Map, error) {
	hub, err := f.manager.FindHub(name)
	switch operation, kind := property("operation"), property("type"); {
	case err != nil:
		return nil, err
	case operation == "READ" && kind == hubType:
		return f.describeHub(hub), nil
	case operation == "READ" && kind == partitionType:
		return f.describePartition(ctx, hub, property("partition"))
	default:
		return nil, amqp.Errorf(amqp.NotAllowed, "An event hub has no operation %.100q on %.100q. READ a %s or a %s.", operation, kind, hubType, partitionType)
	}
}

func (f *Front) describeHub(hub manage.Hub) codec.Map {
	ids := make([]string, hub.PartitionCount)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return codec.Map{
		{Key: "name", Value: hub.Name},
		{Key: "type", Value: hubType},
		{Key: "created_at", Value: hub.Created.Add(-f.lead())},
		{Key: "partition_count", Value: int32(len(ids))},
		{Key: "partition_ids", Value: codec.ArrayOf(ids...)},
		{Key: "georeplication_factor", Value: int32(1)},
	}
}

func (f *Front) describePartition(ctx context.Context, hub manage.Hub, id string) (codec.Map, error) {
	i, err := hub.Partition(id)
	if err != nil {
		return nil, explain(err)
	}
	partitions, err := f.manager.Partitions(ctx, hub)
	if err != nil {
		return nil, err
	}
	extent := partitions[i].Extent
	last, _ := extent.Last()
	return append(codec.Map{
		{Key: "name", Value: hub.Name},
		{Key: "type", Value: partitionType},
		{Key: "partition", Value: id},
		{Key: "begin_sequence_number", Value: min(extent.First, last)}, // a start past the last would be refused
		{Key: "begin_sequence_number_epoch", Value: int32(-1)},
		{Key: "last_enqueued_sequence_number_epoch", Value: int32(-1)},
		{Key: "is_partition_empty", Value: extent.First == extent.Next},
	}, describeEnd(extent, f.lead())...), nil
}

package broker

import "github.com/peeklock/peeklock/internal/payload"

// Azure spreads a partitioned entity over several stores, by a key. Here there
// is one store, but the same sends are refused, so that a program which passes
// its tests does not fail there.

func (c *QueueConfig) partitionOf(e *payload.Envelope) string {
	switch {
	case e.HasSession:
		return e.SessionID
	case e.PartitionKey != "":
		return e.PartitionKey
	case c.RequiresDuplicateDetection:
		return e.MessageID
	}
	return ""
}

func (c *QueueConfig) checkPartitionKey(e *payload.Envelope) error {
	if c.EnablePartitioning && e.HasSession && e.PartitionKey != "" && e.PartitionKey != e.SessionID {
		return invalid("PartitionKey", "it differs from SessionID on a partitioned entity: make them equal, or leave it out")
	}
	return checkID("PartitionKey", e.PartitionKey)
}

func (c *QueueConfig) checkOnePartition(envelopes []payload.Envelope, group string) error {
	for i := 1; c.EnablePartitioning && i < len(envelopes); i++ {
		if c.partitionOf(&envelopes[i]) != c.partitionOf(&envelopes[0]) {
			return notAllowed("a " + group + " cannot span the partitions of a partitioned entity: give its messages one SessionID or PartitionKey")
		}
	}
	return nil
}

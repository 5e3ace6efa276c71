package actors

import (
	"context"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/command"
	"github.com/peeklock/peeklock/internal/journal"
)

// Topic is a handle to a topic, which any number of goroutines may share. It
// sends with the methods of [Sender]. Each subscription with a matching rule
// gets a copy, all in one commit; a message that matches none is dropped.
type Topic struct {
	Sender
	own *Queue // the topic's scheduled messages
}

func newTopic(e *entity) *Topic { return &Topic{Sender{e.rootPort()}, newQueue(e.rootPort())} }

// CreateTopic is [Namespace.CreateQueue] for a topic.
func (n *Namespace) CreateTopic(ctx context.Context, name string, config broker.TopicConfig) (*Topic, error) {
	e, err := n.create(ctx, journal.Entity{Kind: journal.KindTopic, Name: name, Settings: topicSettings(config)})
	if err != nil {
		return nil, err
	}
	return newTopic(e), nil
}

// UpdateTopic is [Namespace.UpdateQueue] for a topic.
func (n *Namespace) UpdateTopic(ctx context.Context, name string, config broker.TopicConfig) error {
	t, err := n.Topic(name)
	if err != nil {
		return err
	}
	return t.port.update(ctx, &command.Update{Settings: topicSettings(config)})
}

// DeleteTopic is [Namespace.DeleteQueue] for a topic with its subscriptions.
func (n *Namespace) DeleteTopic(ctx context.Context, name string) error {
	return n.delete(ctx, name, journal.KindTopic)
}

// Topic returns a handle to the topic with that name, in any letter case.
func (n *Namespace) Topic(name string) (*Topic, error) {
	e, err := n.findKind(name, journal.KindTopic)
	if err != nil {
		return nil, &opError{"look up", name, err}
	}
	return newTopic(e), nil
}

// Topics returns a handle to each topic, in name order.
func (n *Namespace) Topics() (topics []*Topic) {
	for _, e := range n.list(journal.KindTopic) {
		topics = append(topics, newTopic(e))
	}
	return topics
}

// Name returns the topic's name.
func (t *Topic) Name() string { return t.own.Name() }

// Config returns the topic's settings with the defaults filled in.
func (t *Topic) Config() broker.TopicConfig {
	s := t.own.Config()
	return broker.TopicConfig{
		RequiresDuplicateDetection: s.RequiresDuplicateDetection, DuplicateDetectionWindow: s.DuplicateDetectionWindow,
		DefaultTimeToLive: s.DefaultTimeToLive, MaxSizeInMegabytes: s.MaxSizeInMegabytes, MaxMessageSizeInKilobytes: s.MaxMessageSizeInKilobytes,
		SendDisabled: s.SendDisabled, AutoDeleteOnIdle: s.AutoDeleteOnIdle, EnablePartitioning: s.EnablePartitioning,
	}
}

func topicSettings(c broker.TopicConfig) journal.Settings {
	return journal.Settings{
		RequiresDuplicateDetection: c.RequiresDuplicateDetection, DuplicateDetectionWindow: c.DuplicateDetectionWindow,
		DefaultTimeToLive: c.DefaultTimeToLive, MaxSizeInMegabytes: c.MaxSizeInMegabytes, MaxMessageSizeInKilobytes: c.MaxMessageSizeInKilobytes,
		SendDisabled: c.SendDisabled, AutoDeleteOnIdle: c.AutoDeleteOnIdle, EnablePartitioning: c.EnablePartitioning,
	}
}

// Peek is [Receiver.Peek] for scheduled messages, which stay with the topic until they are due.
func (t *Topic) Peek(ctx context.Context, from broker.SequenceNumber, limit int) ([]*broker.ReceivedMessage, error) {
	return t.own.Peek(ctx, from, limit)
}

// Stats counts the topic's scheduled messages and transfers, and gives the size of all that it holds.
func (t *Topic) Stats(ctx context.Context) (broker.Stats, error) { return t.own.Stats(ctx) }

// TransferDeadLetters is [Queue.TransferDeadLetters] for a topic.
func (t *Topic) TransferDeadLetters() *Queue { return t.own.TransferDeadLetters() }

// QueueOf returns the topic as the queue that it is inside, which takes sends and
// peeks, and refuses receivers. It is for Peeklock's own protocol fronts, and
// outside the compatibility promise.
func QueueOf(t *Topic) *Queue { return t.own }

package journal

// Sub numbers the queues that one entity stores. Zero is the queue itself, or
// a topic's own store of scheduled messages; subscriptions count from one, and
// their numbers are never reused.
type Sub uint32

// These are no queues. They name the entity's other counters.
const (
	TransferCounter     Sub = 1<<32 - 1
	SubscriptionCounter Sub = 1<<32 - 2
)

// Part is a queue, or one of its two dead-letter queues. All three share the
// records of one Sub, so a message moves between them by one small write.
type Part uint8

// The parts of a queue.
const (
	Main Part = iota
	DeadLetters
	TransferDeadLetters
)

// Suffix returns what the part adds to its queue's path.
func (p Part) Suffix() string {
	return [...]string{"", "/$DeadLetterQueue", "/$Transfer/$DeadLetterQueue"}[p]
}

// Place is where in an entity a message can be received from.
type Place struct {
	Sub  Sub
	Part Part
}

// Counter gives out numbers that never repeat. It has a record of its own,
// because it must outlive what it has numbered.
type Counter struct {
	Sub   Sub
	Last  int64
	dirty bool
}

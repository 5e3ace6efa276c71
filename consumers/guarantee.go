package consumers

// Guarantee is what a way of delivering promises about each message.
type Guarantee string

const (
	// AtMostOnce may lose a message, and never repeats one.
	AtMostOnce Guarantee = "at-most-once"
	// AtLeastOnce loses no message, and may repeat one: a lost acknowledgement
	// looks just like a lost message.
	AtLeastOnce Guarantee = "at-least-once"
	// ExactlyOnceEffect may repeat a message, but the repeat changes nothing.
	ExactlyOnceEffect Guarantee = "exactly-once-effect"
)

// ClassifyDelivery returns the guarantee of a sender that retries or does not,
// with a consumer that is idempotent or is not. Without retries, idempotence
// adds nothing: it cannot bring back what was lost.
func ClassifyDelivery(retries, idempotent bool) Guarantee {
	switch {
	case !retries:
		return AtMostOnce
	case idempotent:
		return ExactlyOnceEffect
	}
	return AtLeastOnce
}

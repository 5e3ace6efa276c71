package broker

// These make a namespace's checks without one, so that a whole topology can be
// checked before any of it is created.

// ValidateSubscriptionName returns a [FieldError] unless name can be a subscription's.
func ValidateSubscriptionName(name string) error { return checkShortName(name) }

// Validate returns a [FieldError] unless a subscription would take the rule.
func (r Rule) Validate() error {
	record, err := r.record(0)
	if err == nil {
		_, err = compile(record)
	}
	return err
}

// ValidateUpdate is Validate for settings that are to replace old. It also
// refuses a change to one that is fixed at creation.
func (c QueueConfig) ValidateUpdate(old QueueConfig) error { return c.checkUpdate(old) }

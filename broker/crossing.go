package broker

import "github.com/peeklock/peeklock/internal/journal"

// LuggageOf returns the unexported part of a delivery, for its way to another
// node. Like [Host], it is for Peeklock's own packages.
func LuggageOf(d *Delivery) journal.Luggage {
	return journal.Luggage{Body: d.body.Bytes(), Changes: d.changes.Bytes(), Failures: d.failures, Cause: d.cause, Session: string(d.session)}
}

// DeliveryOf undoes [LuggageOf]. Like [Host], it is for Peeklock's own packages.
func DeliveryOf(info DeliveryInfo, l journal.Luggage) Delivery {
	return Delivery{
		DeliveryInfo: info, body: journal.BlobOf(l.Body), changes: journal.BlobOf(l.Changes),
		failures: l.Failures, cause: l.Cause, session: SessionID(l.Session),
	}
}

// FieldErrorOf makes again an error that another node gave. Like [Host], it is
// for Peeklock's own packages.
func FieldErrorOf(field, problem string, tooLarge bool) *FieldError {
	return &FieldError{Field: field, Problem: problem, tooLarge: tooLarge}
}

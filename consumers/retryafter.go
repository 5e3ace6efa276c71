package consumers

import (
	"errors"
	"fmt"
	"time"
)

// RetryAfter marks a failure that must not be tried again for a while, as when a
// service answers 429 with a Retry-After header. Returned by a handler, even
// wrapped, it makes the message wait at least that long. [Permanent] outranks it.
// A negative wait means zero. err may be nil.
func RetryAfter(err error, wait time.Duration) error {
	return &retryAfterError{max(wait, 0), err}
}

type retryAfterError struct {
	wait time.Duration
	err  error
}

func (e *retryAfterError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("retry after %v", e.wait)
	}
	return fmt.Sprintf("%v (retry after %v)", e.err, e.wait)
}

func (e *retryAfterError) Unwrap() error { return e.err }

// requestedWait returns the wait of a failure that is marked by [RetryAfter].
func requestedWait(err error) (time.Duration, bool) {
	if marked, ok := errors.AsType[*retryAfterError](err); ok {
		return marked.wait, true
	}
	return 0, false
}

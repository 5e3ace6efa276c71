package actors

import (
	"errors"
	"testing"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/storage"
	"github.com/peeklock/peeklock/internal/storage/storagetest"
)

func TestOnlyADatabaseThatIsAwayIsWorthAnotherRead(t *testing.T) {
	for cause, retryable := range map[error]bool{storage.ErrAway: true, storage.ErrCorrupt: false} {
		s := storagetest.NewFaulty(storage.NewMemory())
		s.FailReads(cause)
		_, got := outsideReader{s}.Get([]byte("k"))
		for _, err := range []error{got, outsideReader{s}.Scan(nil, nil, nil)} {
			if !errors.Is(err, cause) || errors.Is(err, broker.ErrUnavailable) != retryable {
				t.Errorf("%v gave %v", cause, err)
			}
		}
	}
}

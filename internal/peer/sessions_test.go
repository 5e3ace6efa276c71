package peer

import (
	"testing"
	"time"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

// closer is a host that is only asked to close sessions.
type closer struct {
	Host
	closed chan broker.LockToken
}

func (c closer) Run(_ Target, cmd command.Command, _ func(*command.Reply)) (command.ID, func(), error) {
	c.closed <- cmd.(*command.CloseSession).Token
	return 0, nil, nil
}

func TestALinkFreesJustTheSessionsThatItStillHolds(t *testing.T) {
	var s sessions
	host := closer{closed: make(chan broker.LockToken, 1000)}
	accept := func(token broker.LockToken, life time.Duration) {
		s.note(host, Target{}, &command.AcceptSession{}, &command.Reply{Session: &broker.SessionLock{Token: token, LockedUntil: clockx.Real().Now().Add(life)}})
	}
	closed, withdrawn, late := broker.LockToken{1}, broker.LockToken{2}, broker.LockToken{3}
	accept(closed, time.Hour)
	accept(withdrawn, time.Hour)
	s.note(host, Target{}, &command.CloseSession{Token: closed}, &command.Reply{})
	s.note(host, Target{}, &command.CloseSession{Token: withdrawn}, &command.Reply{Err: command.ErrCanceled})
	s.end(host)
	if len(host.closed) != 1 || <-host.closed != withdrawn {
		t.Error("it did not free just the session whose closing was withdrawn")
	}
	if accept(late, time.Hour); <-host.closed != late {
		t.Error("it did not free the session that was granted after its end")
	}

	s = sessions{}
	for i := range 1000 {
		accept(broker.LockToken{byte(i), byte(i >> 8)}, -time.Second)
	}
	if len(s.held) > 100 {
		t.Errorf("it remembers %d locks that have expired", len(s.held))
	}
}

package taskhub

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/wire"
)

const (
	// MaxPayload bounds an input, an output, an event's data and a custom status. It
	// leaves room in the 4 MiB that a gRPC client takes unless it is told otherwise.
	MaxPayload = 3 << 20

	// MaxTurn bounds all that an orchestration asks for in one turn.
	MaxTurn = 64 << 20

	grpcDefaultLimit = 4 << 20
	pageBytes        = 1 << 20 // of a part of a history, or of a list, before its last item

	maxActions = 50_000
	maxName    = 512
	maxTags    = 32 << 10
	maxHubs    = 1000
	maxListed  = 100 // approval events, or contract versions

	defaultRetention = 30 * 24 * time.Hour
	maxRetention     = 36500 * 24 * time.Hour
)

// The kinds of refusal that the broker has no word for.
var (
	// ErrWrongState means that the instance's status does not allow the operation.
	ErrWrongState error = &wire.Refusal{Status: http.StatusConflict, Why: "wrong state"}
	// ErrReserved means that only a decision, or a caller with the Manage right, may do that.
	ErrReserved error = &wire.Refusal{Status: http.StatusForbidden, Why: "reserved"}
	// ErrNoEntities is the answer to everything about durable entities.
	ErrNoEntities = refuse(broker.ErrNotAllowed, "durable entities are not supported: keep the state in an orchestration, or behind an activity")
)

// refusal is an error for a caller, of a kind that the fronts know.
type refusal struct {
	kind error
	text string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return refuse(broker.ErrInvalidArgument, format, args...)
}

func notFound(id string) error {
	return refuse(broker.ErrEntityNotFound, "there is no instance %.200q: check the id and the task hub", id)
}

func wrongState(in *instance, advice string) error {
	return refuse(ErrWrongState, "instance %q is %s: %s", in.ID, in.state(), advice)
}

// isFinal reports whether trying again would be refused too.
func isFinal(err error) bool {
	_, ours := errors.AsType[*refusal](err)
	return ours || errors.Is(err, broker.ErrInvalidArgument) || errors.Is(err, broker.ErrMessageSizeExceeded)
}

var label = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,62}[A-Za-z0-9])?$`)

func checkLabel(what, name string) error {
	if !label.MatchString(name) {
		return invalid("%.100q cannot name a %s: use 1 to 64 letters and digits, with . _ or - between them", name, what)
	}
	return nil
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return invalid("%s is %.100q: use 1 to %d bytes of text, on one line", what, name, maxName)
	}
	return nil
}

func checkVersion(version string) error {
	if version == "" {
		return nil
	}
	return checkName("the version", version)
}

func checkID(id string) error {
	if strings.HasPrefix(id, "@") {
		return fmt.Errorf("the id %.100q starts with @, which marks an entity, and %w", id, ErrNoEntities)
	}
	return checkName("the instance id", id)
}

func checkSize(what string, size int) error {
	if size > MaxPayload {
		return refuse(broker.ErrMessageSizeExceeded, "%s has %d bytes, over the limit of %d: store it elsewhere and pass its location", what, size, MaxPayload)
	}
	return nil
}

func checkTags(tags map[string]string) error {
	size := 0
	for name, value := range tags {
		size += len(name) + len(value)
	}
	if size > maxTags {
		return invalid("the tags have %d bytes, over the limit of %d: move some to the input", size, maxTags)
	}
	return nil
}

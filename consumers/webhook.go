package consumers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/eventgrid/event"
	"github.com/peeklock/peeklock/internal/outbound"
)

// WebhookConfig is the settings of [NewWebhook]. It needs either KeySetURL, Issuer
// and Audience, or InsecureSkipVerify.
type WebhookConfig struct {
	// KeySetURL is where the sender publishes its signing keys. It must be https,
	// unless it is on loopback.
	KeySetURL string

	// Issuer and Audience are what a token's "iss" and "aud" must be, exactly.
	Issuer, Audience string

	// Role, unless empty, must be among a token's "roles". Set it when the issuer
	// gives tokens for Audience to others too, as Microsoft Entra does.
	Role string

	// Client fetches the keys, and follows no redirect. Nil means the default one.
	Client *http.Client

	// InsecureSkipVerify takes events from anyone who can reach the handler.
	InsecureSkipVerify bool

	// MaxBodyBytes is the largest request. Zero means 2 MiB.
	MaxBodyBytes int64

	// OnError hears of each refused request and failed event. Many goroutines may
	// call it at once. Nil logs a warning to slog.Default().
	OnError func(error)
}

func (c WebhookConfig) validate() error {
	switch {
	case c.MaxBodyBytes < 0:
		return invalid("MaxBodyBytes", "%d is negative: use zero for 2 MiB", c.MaxBodyBytes)
	case c.InsecureSkipVerify && c.KeySetURL+c.Issuer+c.Audience+c.Role != "":
		return invalid("InsecureSkipVerify", "the settings for tokens would be ignored: remove it, or them")
	case c.InsecureSkipVerify:
		return nil
	case c.KeySetURL == "":
		return invalid("KeySetURL", "without it anyone could send events: set it with Issuer and Audience, or set InsecureSkipVerify")
	case outbound.CheckURL(c.KeySetURL, false) != nil:
		return invalid("KeySetURL", "keys from there cannot be trusted: use an https URL, or http on loopback")
	case c.Issuer == "":
		return invalid("Issuer", `it is empty: set it to the tokens' "iss"`)
	case c.Audience == "":
		return invalid("Audience", "it is empty: set it to the application id that the subscription names")
	}
	return nil
}

type webhook struct {
	config   WebhookConfig
	verifier *verifier // nil with InsecureSkipVerify
	once     func(context.Context, Event) error
}

// NewWebhook returns the endpoint of an Event Grid subscription. It verifies each
// request's token, answers both validation handshakes, and takes events of both
// schemas, single or batched. Like [Idempotent], it runs effect once for each
// event's source and id, and a duplicate waits for the outcome of the first.
//
// What effect returns becomes the status, and so what Event Grid does next:
//
//	nil                  200    done
//	an error, a panic    500    retry
//	a RetryAfter error   503    retry, with a Retry-After header
//	a Permanent error    400    dead-letter
//
// A batch has one status. It is retried while any of its events may yet succeed,
// and those that have are skipped. effect's context is the request's.
func NewWebhook[Tx any](store Store[Tx], effect func(ctx context.Context, tx Tx, event Event) error, config WebhookConfig) (http.Handler, error) {
	switch {
	case store == nil:
		return nil, invalid("store", "it is nil: use NewMemoryStore or NewSQLStore")
	case effect == nil:
		return nil, invalid("effect", "it is nil: pass the function that processes an event")
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.MaxBodyBytes = cmp.Or(config.MaxBodyBytes, 2<<20)
	if config.OnError == nil {
		config.OnError = func(err error) { warn("webhook met an error", err) }
	}
	h := &webhook{config: config, once: func(ctx context.Context, e Event) error {
		_, err := store.Once(ctx, e.key(), func(ctx context.Context, tx Tx) error { return effect(ctx, tx, e) })
		return err
	}}
	if !config.InsecureSkipVerify {
		h.verifier = newVerifier(config)
	}
	return h, nil
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.authorize(w, r) {
		return
	}
	switch origin := r.Header.Get("WebHook-Request-Origin"); {
	case r.Method == http.MethodPost:
		h.post(w, r)
	case r.Method == http.MethodOptions && origin != "":
		w.Header().Set("Allow", "OPTIONS, POST")
		w.Header().Set("WebHook-Allowed-Origin", origin)
		w.Header().Set("WebHook-Allowed-Rate", "*")
	default:
		w.Header().Set("Allow", "OPTIONS, POST")
		h.refuse(w, http.StatusMethodNotAllowed, errors.New("send events with POST, or validate with OPTIONS and WebHook-Request-Origin"))
	}
}

func (h *webhook) authorize(w http.ResponseWriter, r *http.Request) bool {
	if h.verifier == nil {
		return true
	}
	err := h.verifier.verify(r.Context(), r.Header.Get("Authorization"))
	if errors.Is(err, errKeysUnknown) {
		h.config.OnError(err) // the cause is not for strangers
		http.Error(w, errKeysUnknown.Error(), http.StatusServiceUnavailable)
	} else if err != nil {
		w.Header().Set("WWW-Authenticate", "Bearer")
		h.refuse(w, http.StatusUnauthorized, err)
	}
	return err == nil
}

func (h *webhook) refuse(w http.ResponseWriter, status int, err error) {
	h.config.OnError(fmt.Errorf("answer a request with %d: %w", status, err))
	http.Error(w, err.Error(), status)
}

func (h *webhook) post(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, h.config.MaxBodyBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		h.refuse(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d bytes: send smaller batches, or raise MaxBodyBytes", h.config.MaxBodyBytes))
		return
	} else if err != nil {
		h.refuse(w, http.StatusServiceUnavailable, fmt.Errorf("read the body: %w", err))
		return
	}
	// The header decides, since any publisher can give an event a handshake's type.
	switch events, err := splitEvents(body); {
	case strings.EqualFold(r.Header.Get("Aeg-Event-Type"), "SubscriptionDeletion"):
	case err != nil:
		h.refuse(w, http.StatusBadRequest, fmt.Errorf("the body is not JSON: %w", err))
	case len(events) > event.MaxEvents:
		h.refuse(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the batch has %d events: send at most %d", len(events), event.MaxEvents))
	case strings.EqualFold(r.Header.Get("Aeg-Event-Type"), "SubscriptionValidation"):
		h.validate(w, events)
	default:
		h.deliver(r.Context(), w, events)
	}
}

// validate echoes the code. It never calls the validationUrl, which the sender chose.
func (h *webhook) validate(w http.ResponseWriter, events []json.RawMessage) {
	var asked struct {
		Data struct{ ValidationCode string }
	}
	if len(events) != 1 || json.Unmarshal(events[0], &asked) != nil || asked.Data.ValidationCode == "" {
		h.refuse(w, http.StatusBadRequest, errors.New(`a validation must be one event, with "data.validationCode"`))
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(map[string]string{"validationResponse": asked.Data.ValidationCode}) // a sender that has gone asks again
}

// deliver goes on past a failure, so that one bad event cannot keep the others from
// their effect. The sender is told a permanent failure's reason, and no error's text.
func (h *webhook) deliver(ctx context.Context, w http.ResponseWriter, events []json.RawMessage) {
	status, text := http.StatusOK, ""
	for i, raw := range events {
		failure := h.handle(ctx, raw)
		if failure == nil {
			continue
		}
		h.config.OnError(fmt.Errorf("events[%d]: %w", i, failure))
		reason, permanent := permanentReason(failure)
		wait, throttled := requestedWait(failure)
		switch {
		case permanent && status == http.StatusOK:
			status, text = http.StatusBadRequest, fmt.Sprintf("events[%d]: %s", i, clip(reason, maxReasonBytes))
		case permanent:
		case throttled:
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(min(wait, defaultMaxRetryAfter).Seconds()))))
			fallthrough
		case ctx.Err() != nil:
			http.Error(w, fmt.Sprintf("events[%d] and those after it must wait", i), http.StatusServiceUnavailable)
			return
		default:
			status, text = http.StatusInternalServerError, fmt.Sprintf("events[%d] failed", i)
		}
	}
	if status != http.StatusOK {
		http.Error(w, text, status)
	}
}

func (h *webhook) handle(ctx context.Context, raw json.RawMessage) error {
	e, err := readEvent(raw)
	if err != nil {
		return Permanent("MalformedEvent: "+err.Error(), err)
	}
	if err := <-attempt(ctx, func(ctx context.Context) error { return h.once(ctx, e) }); err != nil {
		return fmt.Errorf("handle event %.128q of %.256q: %w", e.ID, e.Source, err)
	}
	return nil
}

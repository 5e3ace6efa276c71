package gridhttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/peeklock/peeklock/internal/eventgrid"
)

const (
	// Of maxWaitTime, in seconds. They are real ones, as the client's own time-out is.
	leastWait, usualWait, mostWait = 10, 60, 120

	maxTokensBody = 64 << 10
)

func (c *call) receive() error {
	sub, err := c.target.Subscription(c.subscription)
	if err != nil {
		return err
	}
	most, err := c.number("maxEvents", 1)
	if err != nil {
		return err
	}
	seconds, err := c.number("maxWaitTime", usualWait)
	if err != nil {
		return err
	} else if seconds < leastWait || seconds > mostWait {
		return badRequest.saying("maxWaitTime: %d is out of range: use %d to %d seconds", seconds, leastWait, mostWait)
	}
	// Only once the body is read does the server notice a client that hangs up.
	if _, err := c.read(maxTokensBody); err != nil {
		return err
	}
	wait := time.Duration(seconds) * time.Second
	c.allow(wait + transferTime)
	ctx, cancel := context.WithTimeout(c.r.Context(), wait)
	defer cancel()
	pulled, err := sub.Receive(ctx, most)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}

	// An encoder would compact each event, which must leave as it came.
	body := []byte(`{"value":[`)
	for i, p := range pulled {
		if i > 0 {
			body = append(body, ',')
		}
		body = fmt.Appendf(body, `{"brokerProperties":{"lockToken":%q,"deliveryCount":%d},"event":%s}`, p.LockToken, p.DeliveryCount, []byte(p.Event))
	}
	c.w.Header().Set("Content-Type", jsonType)
	_, _ = c.w.Write(append(body, "]}"...)) // if the client has gone, the locks expire
	return nil
}

type failedToken struct {
	LockToken string    `json:"lockToken"`
	Error     errorBody `json:"error"`
}

func (c *call) settle() error {
	sub, err := c.target.Subscription(c.subscription)
	if err != nil {
		return err
	}
	body, err := c.read(maxTokensBody)
	if err != nil {
		return err
	}
	var request struct{ LockTokens []string }
	if json.Unmarshal(body, &request) != nil {
		return badJSON.saying(`the body cannot be read: send {"lockTokens": ["TOKEN"]}`)
	}
	errs, err := c.act(sub, request.LockTokens)
	if err != nil {
		return err
	}
	succeeded, failed := []string{}, []failedToken{}
	for i, token := range request.LockTokens {
		switch {
		case errs[i] == nil:
			succeeded = append(succeeded, token)
		case errors.Is(errs[i], eventgrid.ErrBadToken):
			failed = append(failed, failedToken{token, errorBody{Code: "BadToken", Message: "this is no lock token: send one as receive gave it"}})
		default:
			failed = append(failed, failedToken{token, errorBody{Code: "TokenLost", Message: "the lock has expired or the event is settled: receive again"}})
		}
	}
	reply(c.w, http.StatusOK, map[string]any{"succeededLockTokens": succeeded, "failedLockTokens": failed})
	return nil
}

func (c *call) act(sub *eventgrid.Subscription, tokens []string) ([]error, error) {
	switch ctx := c.r.Context(); c.action {
	case "acknowledge":
		return sub.Acknowledge(ctx, tokens)
	case "reject":
		return sub.Reject(ctx, tokens)
	case "release":
		seconds, err := c.number("releaseDelayInSeconds", 0)
		if err != nil {
			return nil, err
		}
		return sub.Release(ctx, tokens, seconds)
	default:
		return sub.Renew(ctx, tokens)
	}
}

// number reads a query parameter.
func (c *call) number(name string, usual int) (int, error) {
	query := c.r.URL.Query()
	if !query.Has(name) {
		return usual, nil
	}
	n, err := strconv.Atoi(query.Get(name))
	if err != nil {
		return 0, badRequest.saying("%s: %.40q will not do: use a whole number", name, query.Get(name))
	}
	return n, nil
}

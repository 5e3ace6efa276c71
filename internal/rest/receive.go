package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/command"
)

const (
	defaultWait = 60 * time.Second
	maxWait     = time.Hour

	maxIgnoredBody = 64 << 10
)

func (c *call) receive(mode broker.ReceiveMode) error {
	if c.queue.Config().RequiresSession {
		return errBadRequest("It is not possible for an entity that requires sessions to create a non-sessionful message receiver. REST has no session receivers: use AMQP.")
	}
	wait, err := waitOf(c.r.URL.Query())
	if err != nil {
		return err
	}
	// The server notices that a client has gone only once the body is read.
	if _, err := io.Copy(io.Discard, http.MaxBytesReader(c.w, c.r.Body, maxIgnoredBody)); err != nil {
		return errBadRequest("A receive takes no body. To send, POST to ENTITY/messages.")
	}
	c.allow(wait + transferTime)
	delivery, err := c.take(mode, wait)
	if err != nil {
		return err
	}
	if err := errors.Join(c.stillAllowed(), c.r.Context().Err()); err != nil {
		c.giveBack(mode, delivery)
		return err
	}
	if delivery == nil {
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	m, err := delivery.Decode()
	if err != nil {
		if mode == broker.ReceiveAndDelete { // a lock is left to expire, so that in time it is dead-lettered
			c.giveBack(mode, delivery)
		}
		return err
	}
	if c.deliver(mode, m) != nil {
		c.giveBack(mode, delivery)
	}
	return nil
}

func waitOf(query url.Values) (time.Duration, error) {
	if !query.Has("timeout") {
		return defaultWait, nil
	}
	seconds, err := strconv.ParseUint(query.Get("timeout"), 10, 32)
	if wait := time.Duration(seconds) * time.Second; err == nil && wait <= maxWait {
		return wait, nil
	}
	return 0, errBadRequest("The timeout %.40q is out of range: use whole seconds, from 0 to %.0f.", query.Get("timeout"), maxWait.Seconds())
}

// take returns nil if no message came in time. It waits no longer than the token lasts.
func (c *call) take(mode broker.ReceiveMode, wait time.Duration) (*broker.Delivery, error) {
	ctx := c.r.Context()
	if wait > 0 {
		end := clockx.Real().Now().Add(wait)
		if c.grant.Expired(end) {
			end = c.grant.Expires
		}
		var cancel context.CancelFunc
		ctx, cancel = until(ctx, end)
		defer cancel()
	}
	reply, err := c.plumbing.Take(ctx, c.queue, "receive", &command.Receive{Receiver: broker.Receiver{Mode: mode}, Max: 1, Wait: wait > 0, Who: c.r.RemoteAddr + ", over HTTP"})
	if errors.Is(err, broker.ErrNoMessage) || errors.Is(err, context.Canceled) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &reply.Deliveries[0], nil
}

// stillAllowed is asked after a wait, which a token or its key may not have outlived.
func (c *call) stillAllowed() error {
	if c.grant.Expired(clockx.Real().Now()) || c.grant.Revoked() {
		return &fault{http.StatusUnauthorized, "Unauthorized access: the token expired during the request, or its key was changed or removed. Nothing was changed."}
	}
	return nil
}

// deliver fails if the message has not wholly left.
func (c *call) deliver(mode broker.ReceiveMode, m *broker.ReceivedMessage) error {
	header, status := c.w.Header(), http.StatusOK
	body, contentType := bodyOf(&m.Message)
	writePropertyHeaders(header, m.ApplicationProperties)
	header[brokerHeader] = []string{brokerPropertiesOf(m, c.lead())}
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Content-Security-Policy", "sandbox") // the body and its type are a sender's
	if mode == broker.PeekLock {
		scheme := "http"
		if c.r.TLS != nil {
			scheme = "https"
		}
		status = http.StatusCreated
		header.Set("Location", fmt.Sprintf("%s://%s/%s/messages/%d/%v", scheme, c.r.Host, c.path, m.SequenceNumber, m.LockToken))
	}
	c.w.WriteHeader(status)
	if _, err := c.w.Write(body); err != nil {
		return err
	}
	if err := http.NewResponseController(c.w).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// giveBack undoes a delivery that the client did not get, without counting it.
func (c *call) giveBack(mode broker.ReceiveMode, d *broker.Delivery) {
	if d == nil {
		return
	}
	var cmd command.Command = &command.PutBack{Deliveries: []broker.Delivery{*d}}
	if mode == broker.PeekLock {
		cmd = &command.Settle{Settlements: []command.Settlement{{Token: d.LockToken, Settlement: broker.Settlement{Outcome: broker.Release}}}}
	}
	done := make(chan error, 1) // a shutdown waits for this request, and so for the reply
	actors.PortOf(c.queue).Post(cmd, func(r *command.Reply) { done <- r.Err })
	if err := <-done; err != nil && mode == broker.ReceiveAndDelete && !errors.Is(err, broker.ErrEntityNotFound) {
		c.Logger.Error("a message that was not delivered could not be put back", "entity", c.queue.Name(), "number", d.SequenceNumber, "cause", err)
	}
}

// locked stands for the message of a lock's URL. The token alone says which it is.
func (c *call) locked() *broker.ReceivedMessage {
	return &broker.ReceivedMessage{DeliveryInfo: broker.DeliveryInfo{LockToken: c.token}}
}

func (c *call) settle(outcome broker.Outcome) error {
	return c.queue.Settle(c.r.Context(), broker.Settlement{Outcome: outcome}, c.locked())
}

func (c *call) renew() error {
	end, err := c.queue.RenewLock(c.r.Context(), c.locked(), 0)
	if err == nil {
		c.w.Header()[brokerHeader] = []string{headerJSON(map[string]any{"LockToken": c.token.String(), "LockedUntilUtc": end.Add(-c.lead())})}
	}
	return err
}

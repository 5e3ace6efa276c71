package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

const (
	batchType = "application/vnd.microsoft.servicebus.json"

	// maxBatchCount is the broker's limit, applied here before the rest is decoded.
	maxBatchCount = 100_000

	bodyRoom = 256 << 20 // two of the largest messages
	roomWait = 30 * time.Second
)

func (c *call) send() error {
	limit := int64(c.queue.Config().MaxMessageSizeInKilobytes) << 10
	size := c.r.ContentLength
	if size > limit {
		return errTooLarge(limit)
	} else if size < 0 {
		size = limit
	}
	ctx, cancel := until(c.r.Context(), clockx.Real().Now().Add(roomWait))
	defer cancel()
	if c.room.Acquire(ctx, size) != nil {
		return fmt.Errorf("%w: other requests are sending %d MiB: try again later", broker.ErrServerBusy, bodyRoom>>20)
	}
	defer c.room.Release(size)

	messages, err := c.read(limit)
	if err == nil {
		err = c.stillAllowed()
	}
	if err != nil {
		return err
	}
	if _, err := c.queue.SendBatch(c.r.Context(), messages); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusCreated)
	return nil
}

func errTooLarge(limit int64) error {
	return fmt.Errorf("%w: the body is over the limit of %d bytes: send less, or raise MaxMessageSizeInKilobytes", broker.ErrMessageSizeExceeded, limit)
}

func (c *call) read(limit int64) ([]broker.Message, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, errTooLarge(limit)
	} else if err != nil {
		return nil, errBadRequest("The body did not arrive whole, and nothing was sent. Send it again.")
	}
	if kind, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind == batchType {
		return readBatch(body, c.lead())
	}
	m := broker.Message{Body: body, ContentType: c.r.Header.Get("Content-Type")}
	if err := readBrokerProperties([]byte(c.r.Header.Get(brokerHeader)), &m, c.lead()); err != nil {
		return nil, err
	}
	m.ApplicationProperties, err = readPropertyHeaders(c.r.Header)
	return []broker.Message{m}, err
}

func readBatch(body []byte, lead time.Duration) (messages []broker.Message, err error) {
	const shape = `A batch must be a JSON array, in UTF-8, of one or more {"Body": "...", "BrokerProperties": {...}, "UserProperties": {...}}.`
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	items := json.NewDecoder(bytes.NewReader(body))
	items.DisallowUnknownFields()
	if start, _ := items.Token(); start != json.Delim('[') || !items.More() || !utf8.Valid(body) || !json.Valid(body) {
		return nil, errBadRequest(shape)
	}
	for items.More() {
		if len(messages) == maxBatchCount {
			return nil, fmt.Errorf("%w: the batch has over %d messages: split it", broker.ErrMessageSizeExceeded, maxBatchCount)
		}
		var item *struct{ Body, BrokerProperties, UserProperties json.RawMessage }
		if err := items.Decode(&item); err != nil || item == nil {
			return nil, errBadRequest("Message %d is no object, or has an unknown key. %s", len(messages)+1, shape)
		}
		m := broker.Message{Body: item.Body} // JSON other than a string is taken as it is written
		if text := ""; json.Unmarshal(item.Body, &text) == nil {
			m.Body = []byte(text)
		}
		if err = readBrokerProperties(item.BrokerProperties, &m, lead); err == nil {
			m.ApplicationProperties, err = readPropertyObject("UserProperties", item.UserProperties)
		}
		if err != nil {
			return nil, errBadRequest("Message %d: %v", len(messages)+1, err)
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// until returns a context that ends at a moment of real time.
func until(parent context.Context, t time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	timer := clockx.Real().At(t, cancel)
	return ctx, func() {
		timer.Stop()
		cancel()
	}
}

package servicebus

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
)

// This file is the connection's side of package dialect.

// guestOwns reports whether a node that Service Bus could not find is the guest's.
func (f *Front) guestOwns(n node, err error) bool {
	return f.guest != nil && errors.Is(err, broker.ErrEntityNotFound) && n.subQueue == "" && f.guest.Owns(n.entity)
}

func (c *connection) attachGuest(l *amqp.Link, n node) error {
	switch destination, _ := l.Request.Properties.Get(string(destinationKey)); {
	case n.kind == managementNode:
		c.attachGuestRequests(l, n)
		return nil
	case l.Sending():
		return c.attachSource(l, n)
	case destination != nil:
		return errNotImplemented("Sending through an event hub to another entity")
	}
	sink, err := c.guest.Sink(l, n.entity)
	if err == nil {
		s := &sender{conn: c, link: l, to: entity{Queue: sink.Entity()}, port: c.portOf(sink.Entity()), sink: sink}
		s.accept(nil)
	}
	return err
}

func (s *sender) gatherForGuest(m amqp.Message, r receipt) error {
	if err := checkSize(m, s.maxSize); err != nil {
		return err
	}
	if err := s.sink.Gather(m); err != nil {
		return err
	}
	if s.batch.receipts = append(s.batch.receipts, r); len(s.batch.receipts) == 1 {
		s.conn.sending = append(s.conn.sending, s)
	}
	return nil
}

func (c *connection) attachSource(l *amqp.Link, n node) error {
	source, err := c.guest.Source(c.engine.Context(), l, n.entity, c.who(l.Request))
	if err != nil {
		return err
	}
	l.Value = source
	c.spawn(func() {
		defer source.Close()
		if reply, err := source.Open(); err != nil {
			l.Refuse(translate(err, l.Address()))
		} else if l.Accept(reply) == nil {
			l.Detach(detachment(source.Run(), l.Address()))
		}
	})
	return nil
}

// attachGuestRequests takes a link whose requests each name their entity, and are
// each checked. Some SDKs share one among all entities, and put no token for it.
func (c *connection) attachGuestRequests(l *amqp.Link, n node) {
	n.kind = guestNode
	c.attachRPC(l, n, maxTokenRequest)
}

// serveGuest runs on the reader, so that a stranger starts no goroutine.
func (c *connection) serveGuest(q *request, txnID []byte) {
	name := strings.ToLower(cmp.Or(q.property("name"), q.node.entity))
	if err := c.checkGuestRequest(q, name, txnID); err != nil {
		c.transactions.failPart(txnID, err, name)
		q.answerPlainly(0, nil, err, name)
		return
	}
	c.spawn(func() {
		ctx, cancel := context.WithTimeout(c.engine.Context(), defaultOperationWait)
		defer cancel()
		body, err := c.guest.Manage(ctx, name, q.property)
		q.answerPlainly(http.StatusOK, body, err, name)
	})
}

func (c *connection) checkGuestRequest(q *request, name string, txnID []byte) error {
	switch {
	case txnID != nil:
		return errNotImplemented("A request about an event hub within a transaction")
	case name == "" || len(name) > maxAddressLength:
		return errArgument("A request to '%.300s' must name an event hub in its property 'name'. A queue or a topic has a $management node of its own.", q.node.path)
	}
	need := claim{name + "/$management", auth.Send | auth.Listen}
	err := c.access.check(need)
	if token := q.property("security_token"); err != nil && token != "" {
		if err = c.admitToken(token, need.path); err == nil {
			err = c.access.check(need)
		}
	}
	return err
}

// answerPlainly replies in the words of $cbs, which Event Hubs uses too.
func (q *request) answerPlainly(status int32, body any, err error, path string) {
	if err == nil {
		q.reply(codec.Map{{Key: "status-code", Value: status}, {Key: "status-description", Value: http.StatusText(int(status))}}, body)
		return
	}
	f := explain(err, path)
	q.reply(codec.Map{
		{Key: "status-code", Value: f.status},
		{Key: "status-description", Value: f.Description},
		{Key: "error-condition", Value: f.Condition},
	}, nil)
}

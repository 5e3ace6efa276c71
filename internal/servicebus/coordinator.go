package servicebus

import (
	"bytes"
	"errors"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/command"
)

// A client declares and discharges transactions by messages on a coordinator
// link. That needs no token: each part needs its own link's.

const (
	declareCode   uint64 = 0x31
	dischargeCode uint64 = 0x32

	maxControlMessage = 4 << 10
)

// coordinator is the reader's alone.
type coordinator struct {
	conn    *connection
	link    *amqp.Link
	session *coordinatedSession
}

// coordinatedSession is an AMQP session with a coordinator. An SDK asks for
// cross-entity transactions only by attaching its other links there too. The
// first entity among them is the one through which sends to the others go.
type coordinatedSession struct {
	coordinators int
	via          *actors.Queue
}

func (c *connection) attachCoordinator(l *amqp.Link) {
	session := c.coordinated[l.Channel()]
	if session == nil {
		session = &coordinatedSession{}
		c.coordinated[l.Channel()] = session
	}
	session.coordinators++
	l.Value = &coordinator{conn: c, link: l, session: session}
	if l.Accept(amqp.Reply{MaxMessageSize: maxControlMessage}) == nil {
		l.Grant(senderCredit)
	}
}

func (co *coordinator) end() {
	co.conn.transactions.rollBack(co)
	if co.session.coordinators--; co.session.coordinators == 0 {
		delete(co.conn.coordinated, co.link.Channel())
	}
}

// joinCrossEntity notes a link to an entity, if its session has a coordinator.
// As in Azure, only the first entity can be received from there.
func (c *connection) joinCrossEntity(l *amqp.Link, e entity) error {
	session := c.coordinated[l.Channel()]
	switch {
	case session == nil:
	case session.via == nil || !c.exists(session.via):
		session.via = e.root
	case l.Sending() && !sameEntity(session.via, e.root):
		return command.ErrSpansEntities
	}
	return nil
}

func (c *connection) exists(root *actors.Queue) bool {
	current, err := findEntity(c.namespace, root.Name())
	return err == nil && sameEntity(current.root, root)
}

func (co *coordinator) take(m amqp.Message) {
	if err := co.obey(m); err != nil {
		co.answer(m, err)
	}
}

func (co *coordinator) answer(m amqp.Message, err error) {
	answerTransfer(co.link, receiptFor(m), err)
	co.link.Grant(1)
}

// obey answers the message itself, unless it returns an error.
func (co *coordinator) obey(m amqp.Message) error {
	if err := checkSize(m, maxControlMessage); err != nil {
		return err
	}
	sections, err := codec.SplitMessage(bytes.Clone(m.Payload))
	if err != nil {
		return errUndecodable("The coordinator's message", err)
	}
	body, _ := valueOf(sections).(codec.Described)
	fields, _ := body.Value.(codec.List)
	fields = append(fields, nil, nil) // trailing nulls may be left out
	switch body.Descriptor {
	case declareCode, codec.Symbol("amqp:declare:list"):
		return co.declare(m, fields[0])
	case dischargeCode, codec.Symbol("amqp:discharge:list"):
		id, _ := fields[0].([]byte)
		fail, ok := fields[1].(bool)
		if !ok && fields[1] != nil {
			return errUndecodable("The discharge", errors.New("its 'fail' must be a boolean"))
		}
		return co.discharge(m, id, fail)
	}
	return errUndecodable("The coordinator's message", errors.New("its body must be a declare or a discharge"))
}

func (co *coordinator) declare(m amqp.Message, globalID any) error {
	switch {
	case globalID != nil:
		return errNotImplemented("A distributed transaction")
	case m.Settled:
		return amqp.Errorf(amqp.IllegalState, "A declare that is settled cannot be answered. Send it unsettled.")
	}
	t, err := co.conn.transactions.declare(co)
	if err == nil {
		co.link.Settle(m.ID, amqp.State{Kind: amqp.Declared, TxnID: t.id})
		co.link.Grant(1)
	}
	return err
}

func (co *coordinator) discharge(m amqp.Message, id []byte, rollBack bool) error {
	w, err := co.conn.transactions.discharge(id)
	switch {
	case errors.Is(err, errUnknownTransaction), err != nil && !rollBack:
		return err
	case rollBack || w.messages == 0:
		co.answer(m, nil)
		return nil
	}
	finish := func(reply *command.Reply) {
		err := reply.Err
		if err == nil {
			for _, f := range w.onCommit {
				f()
			}
		} else if !errors.Is(err, broker.ErrOutcomeUnknown) {
			err = rolledBack(err, w.home.Name())
		}
		co.answer(m, err)
	}
	if _, err := co.conn.portOf(w.home).Submit(co.conn.engine.Context(), w.command(), finish); err != nil {
		finish(&command.Reply{Err: err})
	}
	return nil
}

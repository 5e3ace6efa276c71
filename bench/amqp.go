package main

import (
	"context"
	"fmt"
	"time"

	"github.com/Azure/go-amqp"
	"golang.org/x/sync/errgroup"
)

// amqpEndpoint is all that differs between Peeklock and RabbitMQ for the client.
type amqpEndpoint struct {
	address, user, password string
	load                    load
	target, source          func(n int) string
}

type amqpConnection struct {
	*amqp.Conn
	amqpEndpoint
	session *amqp.Session
}

func (e amqpEndpoint) dial(ctx context.Context) (connection, error) { return e.open(ctx) }

func (e amqpEndpoint) open(ctx context.Context) (*amqpConnection, error) {
	conn, err := amqp.Dial(ctx, "amqp://"+e.address, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(e.user, e.password)})
	if err != nil {
		return nil, err
	}
	session, err := conn.NewSession(ctx, nil)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &amqpConnection{conn, e, session}, nil
}

func (c *amqpConnection) sender(ctx context.Context, queue int) (sendFunc, error) {
	link, err := c.session.NewSender(ctx, c.target(queue), &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeUnsettled.Ptr()})
	return func(ctx context.Context, body []byte, session string) (func() error, error) {
		message := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{body}}
		if session != "" {
			message.Properties = &amqp.MessageProperties{GroupID: &session}
		}
		receipt, err := link.SendWithReceipt(ctx, message, nil)
		return func() error {
			state, err := receipt.Wait(ctx)
			if _, accepted := state.(*amqp.StateAccepted); err == nil && !accepted {
				return fmt.Errorf("the broker answered %v", state)
			}
			return err
		}, err
	}, err
}

func (c *amqpConnection) receiver(ctx context.Context, source int, session string) (consumeFunc, error) {
	options := &amqp.ReceiverOptions{
		Credit:                    int32(c.load.prefetch),
		RequestedSenderSettleMode: amqp.SenderSettleModeUnsettled.Ptr(),
		SettlementMode:            amqp.ReceiverSettleModeFirst.Ptr(),
	}
	if c.load.modeSecond {
		options.SettlementMode = amqp.ReceiverSettleModeSecond.Ptr()
	}
	if session != "" {
		options.Filters = []amqp.LinkFilter{amqp.NewLinkFilter("com.microsoft:session-filter", 0x137000000C, session)}
	}
	link, err := c.session.NewReceiver(ctx, c.source(source), options)
	return func(ctx context.Context, settled func([]byte, time.Time)) error {
		// In mode second an accept waits for the broker, so it takes many to use the prefetch.
		workers := 1
		if c.load.modeSecond {
			workers = c.load.prefetch
		}
		group, ctx := errgroup.WithContext(ctx)
		for range workers {
			group.Go(func() error { return acceptAll(ctx, link, settled) })
		}
		return group.Wait()
	}, err
}

func acceptAll(ctx context.Context, link *amqp.Receiver, settled func([]byte, time.Time)) error {
	for {
		message, err := link.Receive(ctx, nil)
		if err != nil {
			return fmt.Errorf("receive: %w", err)
		}
		received := now()
		if err := link.AcceptMessage(ctx, message); err != nil {
			return fmt.Errorf("accept: %w", err)
		}
		settled(message.GetData(), received)
	}
}

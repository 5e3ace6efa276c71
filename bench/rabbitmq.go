package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/Azure/go-amqp"
)

// rabbitNode is the one RabbitMQ of a run. It is slow to start, so each scenario
// gets new queues in place of a new server.
type rabbitNode struct {
	node, epmd *process
	endpoint   amqpEndpoint
	instances  int
}

func startRabbit(ctx context.Context, home, parent string) (*rabbitNode, error) {
	dir, err := os.MkdirTemp(parent, "rabbitmq")
	if err != nil {
		return nil, err
	}
	addresses, err := freeAddresses(3)
	if err != nil {
		return nil, err
	}
	port := func(i int) string { _, port, _ := net.SplitHostPort(addresses[i]); return port }
	if err := os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), []byte("listeners.tcp.1 = "+addresses[0]+"\n"), 0o600); err != nil {
		return nil, err
	}
	env := []string{
		"PATH=" + filepath.Join(home, "bin") + ":" + os.Getenv("PATH"),
		"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + port(1),
		// The VM starts its distribution itself. RabbitMQ would first try the port on
		// all interfaces, and leave an epmd behind as a daemon.
		"RABBITMQ_NODENAME=bench@localhost", "RABBITMQ_DIST_PORT=" + port(2),
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-sname bench@localhost -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}" +
			" inet_dist_listen_min " + port(2) + " inet_dist_listen_max " + port(2),
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(dir, "rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(dir, "no_plugins"),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, dataFolder),
		"RABBITMQ_LOG_BASE=" + dir, "RABBITMQ_LOGS=-",
	}

	r := &rabbitNode{endpoint: amqpEndpoint{address: addresses[0], user: "guest", password: "guest"}}
	if r.epmd, err = startProcess(dir, env, filepath.Join(home, "bin", "epmd")); err != nil {
		return nil, err
	}
	if err := r.epmd.await(ctx, healthPoll, func() error { return listening(addresses[1]) }); err != nil {
		return nil, err
	}
	if r.node, err = startProcess(dir, env, filepath.Join(home, "lib", "rabbitmq", "sbin", "rabbitmq-server")); err == nil {
		err = r.node.await(ctx, 200*time.Millisecond, func() error { return r.manage(ctx, func(request) error { return nil }) })
	}
	if err != nil {
		return nil, errors.Join(err, r.epmd.stop())
	}
	return r, nil
}

func listening(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (r *rabbitNode) stop() error { return errors.Join(r.node.stop(), r.epmd.stop()) }

// startRabbitMQ declares quorum queues. For a fan-out they are bound to one exchange.
func (b *bench) startRabbitMQ(ctx context.Context, l load) (server *instance, err error) {
	if b.rabbit == nil {
		if b.rabbit, err = startRabbit(ctx, filepath.Join(b.tools, "rabbitmq-"+rabbitVersion), b.dir); err != nil {
			return nil, err
		}
	}
	r := b.rabbit
	r.instances++
	prefix := fmt.Sprint(r.instances, "-")
	path := func(n int) string { return "/queues/" + prefix + sourceName(n) }
	endpoint := r.endpoint
	endpoint.load, endpoint.target, endpoint.source = l, path, path
	if l.subscriptions > 0 {
		endpoint.target = func(int) string { return "/exchanges/amq.fanout/" + prefix }
	}

	err = r.manage(ctx, func(ask request) (err error) {
		for n := 0; n < l.sources() && err == nil; n++ {
			_, err = ask("PUT", path(n), map[string]any{"durable": true, "arguments": map[string]any{"x-queue-type": "quorum"}})
			if err == nil && l.subscriptions > 0 {
				binding := map[string]any{"source": "amq.fanout", "destination_queue": prefix + sourceName(n), "binding_key": "", "arguments": map[string]any{}}
				_, err = ask("POST", "/bindings", binding)
			}
		}
		return err
	})
	return &instance{process: r.node, dial: endpoint.dial, finish: func(ctx context.Context) error {
		defer r.node.settle(ctx, 200*time.Millisecond)
		return r.manage(ctx, func(ask request) error {
			for n := range l.sources() {
				if deleted, err := ask("DELETE", path(n), amqp.Null{}); err != nil {
					return err
				} else if fmt.Sprint(deleted["message_count"]) != "0" {
					return errLeftOver(path(n))
				}
			}
			return nil
		})
	}}, err
}

// request is a call of RabbitMQ's management over AMQP 1.0, which needs no plugin.
type request func(method, path string, body any) (map[string]any, error)

func (r *rabbitNode) manage(ctx context.Context, use func(request) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	c, err := r.endpoint.open(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	const node, pair = "/management", "management"
	settled, paired := amqp.SenderSettleModeSettled.Ptr(), map[string]any{"paired": true}
	sender, err := c.session.NewSender(ctx, node, &amqp.SenderOptions{Name: pair, SourceAddress: node, SettlementMode: settled, Properties: paired})
	if err != nil {
		return err
	}
	receiver, err := c.session.NewReceiver(ctx, node, &amqp.ReceiverOptions{Name: pair, TargetAddress: node, RequestedSenderSettleMode: settled, Properties: paired, Credit: 100})
	if err != nil {
		return err
	}
	// RabbitMQ refuses a request that comes before the credit for its reply, which go-amqp grants in the background.
	if err := sleep(ctx, 200*time.Millisecond); err != nil {
		return err
	}
	return use(func(method, path string, body any) (map[string]any, error) {
		properties := &amqp.MessageProperties{MessageID: method + path, To: &path, Subject: &method, ReplyTo: new("$me")}
		if err := sender.Send(ctx, &amqp.Message{Properties: properties, Value: body}, nil); err != nil {
			return nil, err
		}
		reply, err := receiver.Receive(ctx, nil)
		if err != nil {
			return nil, err
		}
		if status := *reply.Properties.Subject; status[0] != '2' {
			return nil, fmt.Errorf("%s %s gives %s: %v", method, path, status, reply.Value)
		}
		fields, _ := reply.Value.(map[string]any)
		return fields, nil
	})
}

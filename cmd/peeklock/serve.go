package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/connstr"
	"github.com/peeklock/peeklock/internal/eventgrid"
	"github.com/peeklock/peeklock/internal/listener"
	"github.com/peeklock/peeklock/server"
)

// stopTime bounds a shutdown. Cutting one short loses nothing that was confirmed.
const stopTime = 30 * time.Second

func newServe() *cobra.Command {
	var (
		config                server.Config
		queues, sessionQueues []string
		observe               observeFlags
	)
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run the broker",
		Example: "  peeklock serve --queue orders --session-queue carts\n  peeklock serve --memory --listen 127.0.0.1:0 --queue orders",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("%s takes only flags: %s", cmd.Name(), flagFor(args[0]))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseEmpty(cmd.Flags()); err != nil {
				return err
			}
			for _, name := range queues {
				config.Queues = append(config.Queues, server.Queue{Name: strings.TrimSpace(name)})
			}
			for _, name := range sessionQueues {
				config.Queues = append(config.Queues, server.Queue{Name: strings.TrimSpace(name), Config: broker.QueueConfig{RequiresSession: true}})
			}
			config.UserCA = config.Memory
			if err := observe.apply(&config, cmd.ErrOrStderr()); err != nil {
				return err
			}
			warnOfUnknownVariables(cmd.Flags(), config.Logger)
			return serve(cmd.Context(), config, cmd.OutOrStdout(), cmd.Annotations[readyLine])
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&queues, "queue", nil, "create the queue `NAME` unless it exists; repeatable")
	flags.StringSliceVar(&sessionQueues, "session-queue", nil, "create the queue `NAME`, with sessions, unless it exists; repeatable")
	addServerFlags(flags, &config)
	observe.add(flags)
	return cmd
}

// flagFor guesses what an argument without a flag was meant to say.
func flagFor(arg string) string {
	switch lower := strings.ToLower(arg); {
	case strings.HasSuffix(lower, ".json"):
		return "for a config file, write --config " + arg
	case lower == "true" || lower == "false":
		return "join a switch to its value, as in --dev=" + lower
	}
	return "for a queue, write --queue " + arg
}

func addServerFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringSliceVar(&config.Listen, "listen", nil, "serve every protocol on `HOST:PORT`; repeatable (default 127.0.0.1 on 5672, 5671 and 5300)")
	flags.StringVar(&config.DataDir, "data", "", "keep messages in `DIR` (default ./"+server.DefaultDataDir+")")
	flags.BoolVar(&config.Memory, "memory", false, "keep nothing on disk: messages are lost when the server stops")
	flags.StringVar(&config.Store, "store", "", "keep messages in the PostgreSQL database at `URL`, such as postgres://peeklock@localhost/peeklock")
	flags.StringVar(&config.Cluster, "cluster", "", "share --store with the nodes that meet at `URL`, written etcd://HOST:PORT")
	flags.StringVar(&config.NodeListen, "node-listen", "", "let other nodes reach this one on `HOST:PORT` (default: a free port on loopback)")
	flags.StringVar(&config.NodeAdvertise, "node-advertise", "", "the `HOST[:PORT]` that other nodes dial, if it differs from --node-listen")
	flags.StringVar(&config.RootKey, "root-key", "", "the root key's `SECRET` (default: the emulator's well-known one on loopback, else a generated one)")
	flags.BoolVar(&config.AllowPlaintext, "allow-plaintext", false, "serve clients on other machines that do not use TLS")
	flags.BoolVar(&config.Dev, "dev", false, "let in everyone: allow the well-known key, plain text and any bearer token, and open /-/api")
	flags.StringSliceVar(&config.ConfigFiles, "config", nil, "apply the official emulator's Config.json in `FILE`; repeatable")
	flags.StringVar(&config.Workflows, "workflows", "", "run the Logic Apps in `DIR`, each in NAME/workflow.json")
	flags.StringSliceVar(&config.Hosts, "host", nil, "a `NAME` or IP address that clients call this server by; repeatable")
	flags.StringVar(&config.TLSCertFile, "tls-cert", "", "the PEM `FILE` of your own certificate chain (default: certificates from a local CA, served at /-/ca.pem)")
	flags.StringVar(&config.TLSKeyFile, "tls-key", "", "the PEM `FILE` of that certificate's key")
	flags.StringVar(&config.OIDCIssuer, "oidc-issuer", "", "take bearer tokens from the OpenID Connect issuer at `URL`")
	flags.StringSliceVar(&config.OIDCAudiences, "oidc-audience", nil, "take tokens for `AUDIENCE`; repeatable (default: Azure's)")
	flags.IntVar(&config.MaxConnections, "max-connections", 0, fmt.Sprintf("take at most `N` connections (default %d)", listener.DefaultMaxConnections))
	flags.IntVar(&config.MaxEntities, "max-entities", 0, fmt.Sprintf("allow at most `N` queues and topics (default %d)", actors.DefaultMaxEntities))
}

// refuseEmpty catches a shell variable that was not set, which would otherwise mean the default.
func refuseEmpty(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if value := f.Value.String(); value == "" || value == "[]" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave the flag out", f.Name)
		}
	})
	return err
}

func serve(ctx context.Context, config server.Config, out io.Writer, ready string) error {
	srv, err := server.Start(ctx, config)
	if err != nil {
		if errors.Is(err, context.Canceled) {
			return nil // stopped by a signal while starting
		}
		return err
	}
	announce(out, srv, config)
	if ready != "" {
		fmt.Fprintln(out, ready)
	}

	// A failed store cannot heal in this process. Exiting lets a supervisor start
	// one that can, and Close gives the cause.
	select {
	case <-ctx.Done():
	case <-srv.Namespace().Failed():
	}
	stopCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	if err := srv.Close(stopCtx); err != nil {
		return fmt.Errorf("stopped: %w", err)
	}
	fmt.Fprintln(out, "Peeklock has stopped.")
	return nil
}

func announce(out io.Writer, srv *server.Server, config server.Config) {
	var addresses, queues, topics, hubs []string
	for _, addr := range srv.Addrs() {
		addresses = append(addresses, addr.String())
	}
	for _, q := range srv.Namespace().Queues() {
		if q.Config().RequiresSession {
			queues = append(queues, q.Name()+" (sessions)")
		} else {
			queues = append(queues, q.Name())
		}
	}
	for _, t := range srv.Namespace().Topics() {
		topics = append(topics, t.Name())
	}
	for _, h := range (actors.Plumbing{Namespace: srv.Namespace()}).Hubs() {
		hubs = append(hubs, h.Name())
	}

	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "  %-12s%s\n", label+":", value)
		}
	}
	line("Listening", strings.Join(addresses, ", "))
	line("Data", cmp.Or(srv.Data(), "in memory, lost when the server stops"))
	line("Node", srv.Node())
	line("Queues", cmp.Or(firstFew(queues), "none; add one with --queue NAME"))
	line("Topics", firstFew(topics))
	line("Event hubs", firstFew(hubs))
	line("Event Grid", firstFew(eventgrid.TopicNames(srv.Namespace())))
	line("Workflows", config.Workflows)
	connections := srv.PrintableConnectionStrings()
	if to, err := connstr.Parse(connections[len(connections)-1]); err == nil && to.TLS && config.TLSCertFile == "" {
		line("TLS", "clients must trust http://"+to.Host+"/-/ca.pem")
	}
	fmt.Fprintf(out, "Peeklock is ready.\n%s\nConnection string:\n%s\n", &text, strings.Join(connections, "\n\nFrom other machines, over TLS:\n"))
}

func firstFew(names []string) string {
	const shown = 20
	if len(names) > shown {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

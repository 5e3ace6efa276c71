package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
	"github.com/peeklock/peeklock/internal/certs"
	"github.com/peeklock/peeklock/internal/cluster"
	"github.com/peeklock/peeklock/internal/storage/postgres"
	"github.com/peeklock/peeklock/internal/tracing"
)

// DefaultDataDir is where a server keeps its data unless told otherwise.
const DefaultDataDir = "peeklock-data"

// Config describes a server. The zero value is durable, and listens on loopback only.
type Config struct {
	// Listen holds host:port addresses, each of which serves AMQP, HTTP and
	// WebSockets, with and without TLS. Port 0 picks a free one.
	// Empty means 127.0.0.1 on 5672, 5671 and 5300.
	Listen []string

	// DataDir is the folder of the store. Empty means [DefaultDataDir].
	DataDir string

	// Memory keeps nothing on disk, and so loses everything when the server stops.
	Memory bool

	// Store is the URL of a PostgreSQL database to keep everything in, instead of
	// a folder, such as postgres://peeklock@localhost/peeklock.
	Store string

	// Cluster makes the server one of several nodes that share Store. It names the
	// etcd in which they find each other, as etcd://HOST:PORT.
	Cluster string

	// NodeListen is the host:port on which other nodes reach this one. Empty means a
	// free port on loopback. NodeAdvertise is the host or host:port that they dial, if that differs.
	NodeListen, NodeAdvertise string

	// Queues are created at the start. One that exists is left as it is, with a
	// warning if it differs: change it with Namespace.UpdateQueue.
	Queues []Queue

	// ConfigFiles are applied at the start, in order. Each is a Config.json of the
	// official emulator, with Peeklock's additions under "Peeklock".
	ConfigFiles []string

	// Workflows is a folder of Logic Apps to run, laid out as NAME/workflow.json.
	// Empty means none, though runs that have begun are finished.
	Workflows string

	// RootKey is the secret of the key named RootManageSharedAccessKey. Empty means
	// the official emulator's well-known one if every listener is on loopback or
	// Dev is set, and otherwise a generated one that is kept in the store.
	RootKey string

	// Keys open the whole namespace, beside the root key.
	Keys []Key

	// OIDCIssuer is the URL of the OpenID Connect issuer whose bearer tokens are
	// taken. Empty means that of the config files, or none.
	OIDCIssuer string

	// OIDCAudiences are the audiences that such a token may have. Empty means
	// those of the config files, or Azure's.
	OIDCAudiences []string

	// AllowPlaintext serves clients on other machines that do not use TLS.
	AllowPlaintext bool

	// Dev lets in everyone who can reach the server: it allows the well-known key
	// and plain text from anywhere, takes any bearer token, and opens /-/api.
	Dev bool

	// Hosts are the DNS names and IP addresses that clients call the server by,
	// beyond localhost and the machine's own. Its certificates are good for them,
	// and requests may have them as their Host.
	Hosts []string

	// TLSCertFile and TLSKeyFile hold the server's certificate chain and its key,
	// as PEM. Empty means certificates from an authority of the server's own,
	// which is made on first use and kept in the store.
	TLSCertFile, TLSKeyFile string

	// UserCA keeps that authority in the user's configuration folder instead, so
	// that clients trust every server in memory once and for all.
	UserCA bool

	// MaxConnections counts all protocols on all listeners. Zero means 20,000.
	// The limit of open files, less 512, also applies.
	MaxConnections int

	// MaxEntities is how many queues and topics may be created. Zero means actors.DefaultMaxEntities.
	MaxEntities int

	// Clock is the broker's time. Nil means the system's. Tokens and sockets
	// always use the system's, so moving this clock drops no client.
	Clock clockx.Clock

	// Logger is never given a key or a message's content. Nil means slog.Default().
	Logger *slog.Logger

	// TracesURL takes spans over OTLP/HTTP, such as http://localhost:4318/v1/traces.
	// Empty means no spans, whatever the environment says. The standard OTEL_*
	// variables give the headers, the certificates and the service's name.
	TracesURL string
}

// Key declares a shared access key.
type Key struct {
	Name, Secret string
	Rights       []string // of "Send", "Listen" and "Manage", which includes the others
}

// Queue declares a queue.
type Queue struct {
	Name   string
	Config broker.QueueConfig
}

// differences names the settings that the declaration asks for and the queue lacks.
func (q Queue) differences(existing broker.QueueConfig) (names []string) {
	have := reflect.ValueOf(existing)
	for field, want := range reflect.ValueOf(q.Config).Fields() {
		if (!want.IsZero() || field.Name == "RequiresSession") && !want.Equal(have.FieldByIndex(field.Index)) {
			names = append(names, field.Name)
		}
	}
	return names
}

func (c Config) checkStore() (err error) {
	switch {
	case c.Memory && c.DataDir != "":
		return errors.New("both a data folder and memory were asked for: choose one")
	case c.Store != "" && (c.Memory || c.DataDir != ""):
		return errors.New("a database was asked for beside a data folder or memory: choose one of --store (or PEEKLOCK_STORE), --data and --memory")
	case c.Cluster != "" && c.Store == "":
		return errors.New("the nodes of a cluster share a database: add --store postgres://USER@HOST/DATABASE")
	case c.Cluster == "" && c.NodeListen+c.NodeAdvertise != "":
		return errors.New("a node's address was given without a cluster: add --cluster etcd://HOST:PORT, or leave it out")
	case c.Cluster != "":
		_, err = cluster.ParseURL(c.Cluster)
	}
	if c.Store != "" && err == nil {
		_, err = postgres.Describe(c.Store)
	}
	return err
}

// hidesFromOtherMachines reports whether etcd is elsewhere, as the other nodes then
// probably are, while this node would tell them to dial their own loopback.
func (c Config) hidesFromOtherMachines() bool {
	mesh, err := cluster.ParseURL(c.Cluster)
	return err == nil && c.NodeAdvertise == "" && c.hasLocalNodePort() && slices.ContainsFunc(mesh.Etcd, func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		return !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback()
	})
}

// prepare checks all that can be checked before anything is opened, and fills in the defaults.
func (c Config) prepare() (Config, error) {
	if err := c.checkStore(); err != nil {
		return c, err
	}
	if c.DataDir == "" {
		c.DataDir = DefaultDataDir
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	if c.hidesFromOtherMachines() {
		c.Logger.Warn("the node port is on loopback, so nodes on other machines cannot reach this one: give --node-listen an address that they can")
	}
	if len(c.Listen) == 0 {
		c.Listen = []string{"127.0.0.1:5672", "127.0.0.1:5671", "127.0.0.1:5300"}
	}
	for _, address := range c.Listen {
		_, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return c, fmt.Errorf("cannot listen on %q: write it as HOST:PORT with a port up to 65535, such as 127.0.0.1:5672", address)
		}
	}
	if strings.Contains(c.RootKey, ";") || strings.TrimSpace(c.RootKey) != c.RootKey {
		return c, errors.New("the root key would not survive in a connection string: leave out semicolons, and spaces at its ends")
	}
	for _, host := range c.Hosts {
		if err := certs.CheckHost(host); err != nil {
			return c, err
		}
	}
	if (c.TLSCertFile == "") != (c.TLSKeyFile == "") {
		return c, errors.New("a TLS certificate needs its key, and a key its certificate: give both files, or neither")
	}
	if c.MaxConnections < 0 || c.MaxEntities < 0 {
		return c, errors.New("a limit of connections or entities is negative: give a positive number")
	}
	if c.TracesURL != "" {
		if err := tracing.Check(c.TracesURL); err != nil {
			return c, err
		}
	}

	declared := map[string]broker.QueueConfig{}
	for _, q := range c.Queues {
		if err := errors.Join(broker.ValidateName(q.Name), q.Config.Validate()); err != nil {
			return c, fmt.Errorf("queue %.300q: %w", q.Name, err)
		}
		name := strings.ToLower(q.Name)
		if earlier, ok := declared[name]; ok && earlier != q.Config {
			return c, fmt.Errorf("queue %q is declared twice, with different settings: keep one", q.Name)
		}
		declared[name] = q.Config
	}
	return c, nil
}

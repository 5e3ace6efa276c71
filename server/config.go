package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/clockx"
)

// DefaultDataDir is where a server keeps its data unless told otherwise.
const DefaultDataDir = "peeklock-data"

// Config describes a server. The zero value is durable, and listens on loopback only.
type Config struct {
	// Listen holds host:port addresses, each of which serves AMQP and HTTP. Port 0
	// picks a free one. Empty means 127.0.0.1 on 5672, 5671 and 5300.
	Listen []string

	// DataDir is the folder of the store. Empty means [DefaultDataDir].
	DataDir string

	// Memory keeps nothing on disk, and so loses everything when the server stops.
	Memory bool

	// Queues are created at the start. One that exists is left as it is, with a
	// warning if it differs: change it with Namespace.UpdateQueue.
	Queues []Queue

	// ConfigFiles are applied at the start, in order. Each is a Config.json of the
	// official emulator, with Peeklock's additions under "Peeklock".
	ConfigFiles []string

	// RootKey is the secret of the key named RootManageSharedAccessKey. Empty means
	// the official emulator's well-known one if every listener is on loopback,
	// and otherwise a generated one that is kept in the store.
	RootKey string

	// AllowPlaintext serves clients on other machines, though nothing is encrypted.
	AllowPlaintext bool

	// Clock is the broker's time. Nil means the system's. Tokens and sockets
	// always use the system's, so moving this clock drops no client.
	Clock clockx.Clock

	// Logger is never given a key or a message's content. Nil means slog.Default().
	Logger *slog.Logger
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

// prepare checks all that can be checked before anything is opened, and fills in the defaults.
func (c Config) prepare() (Config, error) {
	if c.Memory && c.DataDir != "" {
		return c, errors.New("both a data folder and memory were asked for: choose one")
	}
	if c.DataDir == "" {
		c.DataDir = DefaultDataDir
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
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

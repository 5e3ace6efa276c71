// Package connstr reads and writes Service Bus connection strings.
package connstr

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// The key of the official emulator, which its documentation publishes.
const (
	RootKeyName  = "RootManageSharedAccessKey"
	WellKnownKey = "SAS_KEY_VALUE"
)

// Local reaches a server that was started with the defaults.
var Local = Connection{Host: "127.0.0.1:5672", KeyName: RootKeyName, Key: WellKnownKey}

// Connection is a server and a key to it.
type Connection struct {
	Host         string // host:port
	KeyName, Key string
	TLS          bool
}

func (c Connection) String() string {
	s := fmt.Sprintf("Endpoint=sb://%s;SharedAccessKeyName=%s;SharedAccessKey=%s;", c.Host, c.KeyName, c.Key)
	if !c.TLS {
		s += "UseDevelopmentEmulator=true;"
	}
	return s
}

// Parse reads a connection string. Its errors never quote it, since it holds a key.
func Parse(s string) (Connection, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(s, ";") {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.ToLower(strings.TrimSpace(name))] = strings.TrimSpace(value)
	}
	c := Connection{KeyName: fields["sharedaccesskeyname"], Key: fields["sharedaccesskey"]}
	endpoint, err := url.Parse(fields["endpoint"])
	switch {
	case err != nil || endpoint.Hostname() == "":
		return Connection{}, errors.New("the connection string has no usable Endpoint: write it as Endpoint=sb://HOST:PORT")
	case c.KeyName == "" || c.Key == "":
		return Connection{}, errors.New("the connection string needs both SharedAccessKeyName and SharedAccessKey")
	}
	port := "5672"
	if c.TLS = !strings.EqualFold(fields["usedevelopmentemulator"], "true"); c.TLS {
		port = "5671"
	}
	if c.Host = endpoint.Host; endpoint.Port() == "" {
		c.Host = net.JoinHostPort(endpoint.Hostname(), port)
	}
	return c, nil
}

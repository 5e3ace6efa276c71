package cluster

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/peeklock/peeklock/internal/certs"
)

const (
	defaultName   = "peeklock"
	defaultListen = "127.0.0.1:0"
	urlForm       = "etcd://HOST:PORT[,HOST:PORT][/NAME]"
)

// Options says which cluster to join, and how the others reach this node.
type Options struct {
	// Etcd holds the HOST:PORT of some of etcd's members.
	Etcd []string

	// EtcdTLS is nil for an etcd that speaks no TLS.
	EtcdTLS *tls.Config

	// Name tells apart the clusters that share an etcd. The default is "peeklock".
	Name string

	// Listen is the node port's HOST:PORT. The default is a free port on loopback.
	Listen string

	// Advertise is the HOST or HOST:PORT that the other nodes dial. What it leaves
	// out is the listener's.
	Advertise string

	// Authority holds the certificate authority that all the nodes share.
	Authority certs.Keeper

	// Logger may be nil.
	Logger *slog.Logger
}

// ParseURL reads etcd://HOST:PORT[,HOST:PORT][/NAME] into Etcd and Name. The
// scheme etcds also sets EtcdTLS, to trust the system's authorities.
func ParseURL(url string) (Options, error) {
	var o Options
	scheme, rest, _ := strings.Cut(url, "://")
	switch {
	// These come first, so that no error repeats a secret.
	case strings.Contains(url, "@"):
		return o, errors.New("etcd's user names and passwords are not supported: give " + urlForm)
	case strings.ContainsAny(url, "?#"):
		return o, errors.New("parameters in the cluster's URL, such as for a client certificate, are not supported: give " + urlForm)
	case !strings.Contains(url, "://"):
		return o, fmt.Errorf("%.300q is not a cluster's URL: give %s", url, urlForm)
	case strings.EqualFold(scheme, "etcds"):
		o.EtcdTLS = &tls.Config{MinVersion: tls.VersionTLS12}
	case !strings.EqualFold(scheme, "etcd"):
		return o, fmt.Errorf("the scheme %.40q is not supported for a cluster: give %s, or etcds:// for TLS", scheme, urlForm)
	}
	endpoints, name, _ := strings.Cut(rest, "/")
	o.Etcd, o.Name = strings.Split(endpoints, ","), cmp.Or(name, defaultName)
	return o, o.checkEtcd()
}

func (o Options) checkEtcd() error {
	if len(o.Etcd) == 0 {
		return errors.New("a cluster needs the address of etcd: give " + urlForm)
	}
	for _, endpoint := range o.Etcd {
		if !isAddress(endpoint) {
			return fmt.Errorf("%.300q is not an address of etcd: give HOST:PORT, such as 127.0.0.1:2379", endpoint)
		}
	}
	if !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`).MatchString(o.Name) || len(o.Name) > 100 {
		return fmt.Errorf("%.300q is not a cluster's name: give up to 100 letters, digits, dots, hyphens and underscores, the first a letter or digit", o.Name)
	}
	return nil
}

// listen opens the node port, and returns the address by which the others know it.
func (o Options) listen() (net.Listener, string, error) {
	local, err := net.ResolveTCPAddr("tcp", cmp.Or(o.Listen, defaultListen))
	if err != nil {
		return nil, "", fmt.Errorf("the node's address %.300q is not a HOST:PORT to listen on: %w", o.Listen, err)
	}
	if o.Advertise == "" && (local.IP == nil || local.IP.IsUnspecified()) {
		return nil, "", fmt.Errorf("the node's address %q does not tell the other nodes where to dial: listen on one of this machine's addresses, or also give an address to advertise", o.Listen)
	}
	port, err := net.ListenTCP("tcp", local)
	if err != nil {
		return nil, "", fmt.Errorf("open the node port: %w", err)
	}
	self := cmp.Or(o.Advertise, port.Addr().String())
	if _, _, err := net.SplitHostPort(self); err != nil {
		self = net.JoinHostPort(strings.Trim(self, "[]"), strconv.Itoa(port.Addr().(*net.TCPAddr).Port))
	}
	if host, _, _ := net.SplitHostPort(self); !isAddress(self) || net.ParseIP(host).IsUnspecified() {
		port.Close()
		return nil, "", fmt.Errorf("%.300q is not an address to advertise: give the HOST or HOST:PORT at which the other nodes reach this one", o.Advertise)
	}
	return port, self, nil
}

func isAddress(address string) bool {
	host, port, err := net.SplitHostPort(address)
	_, notANumber := strconv.ParseUint(port, 10, 16)
	// An address is also a member's name, so it must be spelt as it would be written back.
	return err == nil && notANumber == nil && port[0] != '0' && address == net.JoinHostPort(host, port) && certs.CheckHost(host) == nil
}

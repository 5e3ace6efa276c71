package certs

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Names says what a server is called. It is always called localhost. None of
// these names is one that a stranger could register and point at the server.
type Names struct {
	// Hosts are the operator's names and IP addresses, checked by [CheckHost].
	Hosts []string

	// Private adds those that only a private network has, such as a container's.
	Private bool
}

var dnsName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*$`)

// privateSuffixes are reserved, or are Kubernetes' own, and so not for sale.
var privateSuffixes = []string{".internal", ".local", ".test", ".svc"}

// CheckHost refuses what is neither a DNS name nor an IP address.
func CheckHost(host string) error {
	if host := normal(host); net.ParseIP(host) == nil && !isDNSName(host) {
		return fmt.Errorf("%.300q is not a host: give a DNS name or an IP address, with no scheme, port or wildcard", host)
	}
	return nil
}

// Has reports whether host, which has no port, is one of the names.
func (n Names) Has(host string) bool {
	host = normal(host)
	if slices.ContainsFunc(n.Hosts, func(h string) bool { return normal(h) == host }) {
		return true
	}
	if ip := net.ParseIP(host); ip != nil {
		return ip.IsLoopback() || n.Private && ip.IsPrivate()
	}
	under := func(suffix string) bool { return strings.HasSuffix(host, suffix) }
	return isDNSName(host) && (host == "localhost" || under(".localhost") ||
		n.Private && (!strings.Contains(host, ".") || slices.ContainsFunc(privateSuffixes, under)))
}

// forClient returns the names to put in the certificate of a client that asked
// for a name, or for none, and reached us at local. ok is false if the name is not ours.
func (n Names) forClient(asked string, local net.Addr) (names []string, ok bool) {
	var reached string
	if tcp, isTCP := local.(*net.TCPAddr); isTCP {
		reached = tcp.IP.String()
	}
	// Go's SDK asks for HOST:PORT, and expects to find just that in the certificate.
	host, port, err := net.SplitHostPort(asked)
	if _, notANumber := strconv.ParseUint(port, 10, 16); err != nil || notANumber != nil {
		host, port = asked, ""
	}
	host = normal(host)
	switch ok = asked == "" || host == reached || n.Has(host); {
	case ok && port != "":
		return []string{host, strings.ToLower(asked)}, true
	case ok && asked != "":
		return []string{host}, true
	}
	// A client that dials an IP address does not say which, and a container's
	// published port hides it.
	names = []string{"localhost", "127.0.0.1", "::1"}
	if !net.ParseIP(reached).IsLoopback() {
		for _, h := range n.Hosts {
			if net.ParseIP(normal(h)) != nil {
				names = append(names, normal(h))
			}
		}
	}
	if reached != "" && !slices.Contains(names, reached) {
		names = append(names, reached)
	}
	return names, ok
}

func isDNSName(host string) bool { return len(host) <= 253 && dnsName.MatchString(host) }

// normal gives each host one spelling.
func normal(host string) string {
	if ip, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ip.Unmap().String()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

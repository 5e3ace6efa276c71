package outbound

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// MaxURLBytes has room for any signed URL.
const MaxURLBytes = 16 << 10

// CheckURL says, with no network, whether a client with that [Options.Dev] would
// try the URL. Its error matches [ErrRefused], and quotes at most the host.
func CheckURL(raw string, dev bool) error {
	u, err := url.Parse(raw)
	if err != nil { // which quotes all of it
		return refused("the URL is malformed: write it as https://host/path, with special characters percent-encoded")
	}
	return checkURL(u, dev)
}

func checkURL(u *url.URL, dev bool) error {
	host := u.Hostname()
	switch size := len(u.String()); {
	case size > MaxURLBytes:
		return refused("the URL is %d bytes, over the limit of %d: shorten it", size, MaxURLBytes)
	case u.Scheme != "https" && u.Scheme != "http":
		return refused("the URL is not a web address: start it with https://, or with http:// on loopback")
	case host == "":
		return refused("the URL has no host: write it as https://host/path")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return refused("the URL's port is out of range: use 1 to 65535")
	}
	loopbackOnly := u.Scheme == "http" && !dev
	if addr, err := netip.ParseAddr(host); err == nil {
		return checkAddr(addr, loopbackOnly)
	}
	if name := "." + strings.TrimSuffix(strings.ToLower(host), "."); loopbackOnly && !strings.HasSuffix(name, ".localhost") {
		return refusePlain(strconv.Quote(host))
	}
	return nil
}

func checkAddr(addr netip.Addr, loopbackOnly bool) error {
	bare := addr.WithZone("").Unmap()
	for _, form := range append(carriedBy(bare), bare) {
		if kind := forbidden(form); kind != "" {
			return refused("%v is %s address, which is never called: use the address of the service itself", addr, kind)
		}
	}
	if loopbackOnly && !bare.IsLoopback() {
		return refusePlain(addr.String())
	}
	return nil
}

func refusePlain(host string) error {
	return refused("plain http is for loopback only, and %s is not: use https, or run the server with --dev", host)
}

func refused(format string, args ...any) error {
	return &failure{ErrRefused, fmt.Sprintf(format, args...)}
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	broadcast   = netip.MustParseAddr("255.255.255.255")

	// metadata lists where clouds hand out credentials, outside the link-local ranges.
	metadata = []netip.Prefix{
		netip.MustParsePrefix("168.63.129.16/32"),       // Azure
		netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba
		netip.MustParsePrefix("192.0.0.192/32"),         // Oracle
		netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle
		netip.MustParsePrefix("fd00:ec2::/64"),          // AWS
		netip.MustParsePrefix("fd20:ce::254/128"),       // Google
		netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway
		netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Akamai
	}
)

// forbidden names the kind of an address that is never dialled, or returns "".
func forbidden(addr netip.Addr) string {
	switch {
	case !addr.IsValid() || addr.IsUnspecified() || thisNetwork.Contains(addr):
		return "an unspecified"
	case addr.IsMulticast() || addr == broadcast:
		return "a multicast or broadcast"
	case addr.IsLinkLocalUnicast():
		return "a link-local"
	case within(addr, metadata):
		return "a cloud metadata"
	}
	return ""
}

var (
	endInIPv4 = []netip.Prefix{
		netip.MustParsePrefix("64:ff9b::/96"),    // NAT64
		netip.MustParsePrefix("::ffff:0:0:0/96"), // translated
		netip.MustParsePrefix("::/96"),           // compatible
	}
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// carriedBy returns the IPv4 addresses to which a gateway may translate an IPv6 one.
func carriedBy(addr netip.Addr) (carried []netip.Addr) {
	b := addr.As16()
	switch {
	case addr.IsLoopback():
	case within(addr, endInIPv4):
		carried = append(carried, netip.AddrFrom4([4]byte(b[12:])))
	case sixToFour.Contains(addr):
		carried = append(carried, netip.AddrFrom4([4]byte(b[2:])))
	case localNAT64.Contains(addr):
		// The network chooses its prefix's length. The address follows the prefix,
		// skips the ninth byte, and is followed by zeros (RFC 6052).
		packed := slices.Delete(b[:], 8, 9)
		for _, at := range []int{6, 7, 8, 11} {
			if !slices.ContainsFunc(packed[at+4:], func(b byte) bool { return b != 0 }) {
				carried = append(carried, netip.AddrFrom4([4]byte(packed[at:])))
			}
		}
	}
	return carried
}

func within(addr netip.Addr, ranges []netip.Prefix) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

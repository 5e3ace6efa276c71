package cluster

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestParseURL(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"etcd://127.0.0.1:2379":             "[127.0.0.1:2379] peeklock false",
		"etcd://a:1/":                       "[a:1] peeklock false",
		"ETCDS://a.example:1,[::1]:2/shop1": "[a.example:1 [::1]:2] shop1 true",
	} {
		o, err := ParseURL(url)
		check(t, err)
		if got := fmt.Sprintf("%v %s %t", o.Etcd, o.Name, o.EtcdTLS != nil); got != want {
			t.Errorf("%s is %s, want %s", url, got, want)
		}
	}
	for url, want := range map[string]string{
		"":                           "not a cluster's URL",
		"a:2379":                     "not a cluster's URL",
		"consul://a:1":               `"consul" is not supported`,
		"etcd://":                    "not an address of etcd",
		"etcd://a":                   "not an address of etcd",
		"etcd://a:":                  "not an address of etcd",
		"etcd://:1":                  "not an address of etcd",
		"etcd://a:0":                 "not an address of etcd",
		"etcd://a:65536":             "not an address of etcd",
		"etcd://a:1,":                "not an address of etcd",
		"etcd://a:1/b/c":             "not a cluster's name",
		"etcd://a:1/..":              "not a cluster's name",
		"etcd://me:secret@a:1":       "passwords are not supported",
		"etcd://a:1?password=secret": "parameters",
	} {
		_, err := ParseURL(url)
		wantError(t, err, want)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error repeats a password: %v", err)
		}
	}
}

func TestNodeAddress(t *testing.T) {
	t.Parallel()
	taken, takenAddress, err := Options{}.listen()
	check(t, err)
	defer taken.Close()
	for _, c := range []struct{ listen, advertise, want string }{
		{"", "", `^127\.0\.0\.1:\d+$`},
		{"", "node.example", `^node\.example:\d+$`},
		{"", "node.example:7000", `^node\.example:7000$`},
		{"", "fd00::1", `^\[fd00::1\]:\d+$`},
		{":0", "", "does not tell the other nodes where to dial"},
		{"0.0.0.0:0", "", "does not tell the other nodes where to dial"},
		{"7000", "", "not a HOST:PORT to listen on"},
		{"", "0.0.0.0", "not an address to advertise"},
		{"", "a b", "not an address to advertise"},
		{takenAddress, "", "open the node port"},
	} {
		l, got, err := Options{Listen: c.listen, Advertise: c.advertise}.listen()
		if err != nil {
			got = err.Error()
		} else {
			l.Close()
		}
		if !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("listening on %q as %q gave %s, want %s", c.listen, c.advertise, got, c.want)
		}
	}
}

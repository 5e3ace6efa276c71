package cluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// In the full form the tests have a network namespace of their own, and are the router
// between those of the nodes. All of it goes when the process does.
const (
	databaseHost = "10.77.0.1"
	etcdHost     = "10.77.0.2"
)

func prepareNamespace() error {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return errors.New("-full changes the network, so it runs only in a new namespace: use scripts/cluster-test.sh")
		}
	}
	return errors.Join(err,
		ip(nil, "link set lo up", "address add "+databaseHost+" dev lo", "address add "+etcdHost+" dev lo"),
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
}

func ip(enter []string, commands ...string) error {
	words := slices.Concat(enter, []string{"ip", "-batch", "-"})
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ip %q: %w: %s", commands, err, output)
	}
	return nil
}

// A machine is where a node runs.
type machine struct {
	host  string
	enter []string // the words that run a command there
	void  string   // a router that drops everything
}

// loopbackMachine has an address that nothing else uses, so its ports stay free while its node is down.
func loopbackMachine() machine {
	return machine{host: fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))}
}

var subnets = 0 // only one test makes them

func separateMachine(t *testing.T) machine {
	t.Helper()
	keeper := exec.Command("sleep", "infinity")
	keeper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	check(t, keeper.Start())
	t.Cleanup(func() {
		_ = keeper.Process.Kill()
		_ = keeper.Wait()
	})
	subnets++
	pid, subnet, cable := strconv.Itoa(keeper.Process.Pid), fmt.Sprintf("10.77.%d.", subnets), fmt.Sprint("node", subnets)
	m := machine{host: subnet + "2", void: subnet + "3", enter: []string{"nsenter", "--net", "--target", pid}}
	check(t, ip(nil, "link add name "+cable+" type veth peer name eth0 netns "+pid, "address add "+subnet+"1/24 dev "+cable, "link set "+cable+" up"))
	check(t, ip(m.enter, "link set lo up", "address add "+m.host+"/24 dev eth0", "link set eth0 up", "route add default via "+subnet+"1",
		"neighbour add "+m.void+" lladdr 02:00:00:00:00:01 dev eth0 nud permanent"))
	return m
}

// cut makes the machine's packets to some hosts vanish, with no error to either end. Its clients still reach it.
func (m machine) cut(t *testing.T, hosts ...string) (mend func()) {
	t.Helper()
	route := func(verb string) {
		for _, host := range hosts {
			check(t, ip(m.enter, "route "+verb+" "+host+" via "+m.void))
		}
	}
	route("add")
	return func() { route("delete") }
}

// addresses returns one for clients and one for nodes.
func (m machine) addresses(t *testing.T) (string, string) {
	t.Helper()
	if m.enter != nil {
		return m.host + ":5672", m.host + ":7400"
	}
	var free [2]string
	for i := range free {
		l, err := net.Listen("tcp", m.host+":0")
		check(t, err)
		defer l.Close()
		free[i] = l.Addr().String()
	}
	return free[0], free[1]
}

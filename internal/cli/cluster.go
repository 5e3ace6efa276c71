package cli

import (
	"cmp"
	"maps"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) cluster() *cobra.Command {
	return group("cluster", "Show a cluster's nodes, and what each owns",
		a.command("nodes", "List the nodes, and how many of their entities do not answer", "", func([]string) error { return a.listNodes() }),
		a.command("owners", "List each queue, topic and event hub with its node", "", func([]string) error { return a.listOwners() }))
}

// readCluster also finds the entities that do not answer the node that was asked.
// A lease shows only that a node reaches the database.
func (a *app) readCluster() (c wire.Cluster, unavailable map[string]bool, err error) {
	if c, err = get[wire.Cluster](a, "/cluster", nil); err != nil {
		return c, nil, err
	}
	list, err := a.list(url.Values{}, 0)
	if err != nil {
		return c, nil, err
	}
	hubs, err := a.allEventHubs()
	unavailable = map[string]bool{}
	for _, e := range list.Entities {
		unavailable[e.Path] = e.Unavailable
	}
	for _, h := range hubs {
		unavailable[h.Name] = h.Unavailable
	}
	return c, unavailable, err
}

func (a *app) listNodes() error {
	type node struct {
		Address     string `json:"address"`
		Entities    int    `json:"entities"`
		Unavailable int    `json:"unavailable"`
		Services    bool   `json:"services"`
		Self        bool   `json:"self"`
	}
	c, unavailable, err := a.readCluster()
	if err != nil {
		return err
	}
	owned, silent, nodes := map[string]int{}, map[string]int{}, []node{}
	for name, address := range c.Entities {
		if owned[address]++; unavailable[name] {
			silent[address]++
		}
	}
	for _, address := range c.Nodes {
		nodes = append(nodes, node{address, owned[address], silent[address], address == c.Services, address == c.Self})
	}
	err = table(a, nodes, "No node has a lease.", "NODE,ENTITIES,UNAVAILABLE,RUNS", func(n node) []any {
		name, runs := n.Address, "-"
		if n.Self {
			name += " (this node)"
		}
		if n.Services {
			runs = "Event Grid and workflows"
		}
		return []any{name, n.Entities, n.Unavailable, runs}
	})
	for _, n := range nodes {
		if n.Unavailable > 0 && !n.Self {
			a.remark("Entities of %s do not answer %s. If that lasts, read its log, and check that the other nodes can dial that address.", n.Address, c.Self)
		}
	}
	if owned[""] > 0 {
		a.remark("Entities that are moving, and so have no node just now: %d.", owned[""])
	}
	return err
}

func (a *app) listOwners() error {
	type owner struct {
		Entity      string `json:"entity"`
		Node        string `json:"node"`
		Unavailable bool   `json:"unavailable"`
	}
	c, unavailable, err := a.readCluster()
	if err != nil {
		return err
	}
	var owners []owner
	for _, name := range slices.Sorted(maps.Keys(c.Entities)) {
		owners = append(owners, owner{name, c.Entities[name], unavailable[name]})
	}
	return table(a, owners, "No entities.", "ENTITY,NODE", func(o owner) []any {
		if o.Unavailable && o.Node != "" {
			return []any{o.Entity, o.Node + " (unavailable)"}
		}
		return []any{o.Entity, cmp.Or(o.Node, "(moving)")}
	})
}

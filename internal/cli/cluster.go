package cli

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/peeklock/peeklock/internal/wire"
)

func (a *app) cluster() *cobra.Command {
	type node struct {
		Address  string `json:"address"`
		Entities int    `json:"entities"`
		Services bool   `json:"services"`
	}
	type owner struct {
		Entity string `json:"entity"`
		Node   string `json:"node"`
	}
	return group("cluster", "Show a cluster's nodes, and what each owns",
		a.command("nodes", "List the nodes that are serving", "", func([]string) error {
			c, err := get[wire.Cluster](a, "/cluster", nil)
			if err != nil {
				return err
			}
			owned, nodes := map[string]int{}, []node{}
			for _, address := range c.Entities {
				owned[address]++
			}
			for _, address := range c.Nodes {
				nodes = append(nodes, node{address, owned[address], address == c.Services})
			}
			return table(a, nodes, "No node has a lease.", "NODE,ENTITIES,RUNS", func(n node) []any {
				if n.Services {
					return []any{n.Address, n.Entities, "Event Grid and workflows"}
				}
				return []any{n.Address, n.Entities, "-"}
			})
		}),
		a.command("owners", "List each queue, topic and event hub with its node", "", func([]string) error {
			c, err := get[wire.Cluster](a, "/cluster", nil)
			if err != nil {
				return err
			}
			var owners []owner
			for _, name := range slices.Sorted(maps.Keys(c.Entities)) {
				owners = append(owners, owner{name, c.Entities[name]})
			}
			return table(a, owners, "No entities.", "ENTITY,NODE", func(o owner) []any { return []any{o.Entity, cmp.Or(o.Node, "(moving)")} })
		}))
}

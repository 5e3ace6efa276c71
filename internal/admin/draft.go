package admin

import (
	"cmp"
	"strings"

	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/internal/manage"
)

// draft is what a request wants an entity to be.
type draft struct {
	manage.Spec
	kind     manage.Kind
	old      *manage.Spec // nil for a new entity
	rules    []broker.Rule
	forwards [2]string // as in a note
}

// before is the spec that the draft replaces, or an empty one.
func (d *draft) before() *manage.Spec { return cmp.Or(d.old, &manage.Spec{}) }

func (d *draft) read(description *node) error {
	names := layouts[d.kind]
	if err := description.only(names...); err != nil {
		return err
	}
	for _, name := range names {
		n, set := description.child(name), properties[name].set
		if n == nil || set == nil || n.blank() && name != "UserMetadata" {
			continue
		}
		if name != "AuthorizationRules" && name != "DefaultRuleDescription" {
			if err := description.plain(name); err != nil {
				return err
			}
		}
		if err := set(d, n); err != nil {
			return err
		}
	}
	d.partition()
	return d.checkFixed()
}

const (
	partitions            = 16
	maxPartitionMegabytes = 5120
)

// partition follows Azure, where the size that is asked for is that of each
// partition, and the one that is reported, and then written back, is their sum.
func (d *draft) partition() {
	size := cmp.Or(d.MaxSizeInMegabytes, 1024)
	if d.EnablePartitioning && size <= maxPartitionMegabytes && size != d.before().MaxSizeInMegabytes {
		d.MaxSizeInMegabytes = size * partitions
	}
}

// checkFixed refuses in Azure's words what the broker would refuse in its own.
func (d *draft) checkFixed() error {
	const fixed = "The value for the %s property of an existing %s cannot be changed. Create another."
	switch kind := title(d.kind); {
	case d.old == nil:
	case d.RequiresSession != d.old.RequiresSession:
		return badRequest(fixed, "RequiresSession", kind)
	case d.RequiresDuplicateDetection != d.old.RequiresDuplicateDetection:
		return badRequest(fixed, "RequiresDuplicateDetection", kind)
	case d.EnablePartitioning != d.old.EnablePartitioning:
		return badRequest("Partitioning cannot be changed for %s. Create another.", kind)
	}
	return nil
}

func title(kind manage.Kind) string { return strings.ToUpper(string(kind[:1])) + string(kind[1:]) }

func (d *draft) setStatus(n *node) error {
	if err := d.SetStatus(d.kind, n.word()); err != nil {
		return badRequest("%s: %v.", n.name, err)
	}
	return nil
}

func (d *draft) setUserMetadata(n *node) error {
	d.UserMetadata = n.text()
	return nil
}

// setDefaultRule has no effect on an update, as in Azure: SDKs send the options of the creation again.
func (d *draft) setDefaultRule(n *node) error {
	rule, err := readRule(n)
	rule.Name = cmp.Or(rule.Name, broker.DefaultRuleName)
	d.rules = []broker.Rule{rule}
	return err
}

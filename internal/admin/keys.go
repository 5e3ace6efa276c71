package admin

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/peeklock/peeklock/internal/auth"
	"github.com/peeklock/peeklock/internal/manage"
)

const (
	keyType   = "SharedAccessAuthorizationRule"
	allRights = auth.Manage | auth.Send | auth.Listen
)

var rightsInOrder = []auth.Rights{auth.Manage, auth.Send, auth.Listen}

// describeKeys leaves out a rule's times. Microsoft's tests expect a rule back just as they sent it.
func describeKeys(keys []manage.Key) *node {
	rules := branch("AuthorizationRules")
	for _, key := range keys {
		rights := branch("Rights")
		for _, right := range rightsInOrder {
			if key.Rights&(right|auth.Manage) != 0 {
				rights.children = append(rights.children, leaf("AccessRights", right.String()))
			}
		}
		rules.children = append(rules.children, branch("AuthorizationRule",
			leaf("ClaimType", "SharedAccessKey"), leaf("ClaimValue", "None"), rights,
			leaf("KeyName", key.Name), leaf("PrimaryKey", key.Primary), optional("SecondaryKey", key.Secondary),
		).typed(keyType))
	}
	return rules
}

func (d *draft) setKeys(n *node) error {
	rules, err := n.each("AuthorizationRule")
	if err != nil {
		return err
	}
	d.Keys = nil
	for _, rule := range rules {
		key, err := readKey(rule)
		if err != nil {
			return err
		}
		echoed := slices.ContainsFunc(d.before().Keys, func(old manage.Key) bool {
			return old.Name == key.Name && old.Primary == key.Primary && old.Secondary == key.Secondary
		})
		if !echoed {
			key.Primary, key.Secondary = cmp.Or(key.Primary, newSecret()), cmp.Or(key.Secondary, newSecret())
		}
		d.Keys = append(d.Keys, key)
	}
	return nil
}

func readKey(rule *node) (manage.Key, error) {
	key := manage.Key{Name: rule.child("KeyName").text(), Primary: rule.child("PrimaryKey").text(), Secondary: rule.child("SecondaryKey").text()}
	if rule.typ != "" && rule.typ != keyType {
		return key, unsupported("An authorization rule of type "+rule.typ, "Use "+keyType+".")
	}
	rights, err := rule.child("Rights").each("AccessRights")
	err = cmp.Or(err, rule.plain("KeyName", "PrimaryKey", "SecondaryKey"),
		rule.only("ClaimType", "ClaimValue", "Rights", "CreatedTime", "ModifiedTime", "KeyName", "PrimaryKey", "SecondaryKey"))
	if err != nil {
		return key, err
	}
	for _, right := range rights {
		i := slices.IndexFunc(rightsInOrder, func(r auth.Rights) bool { return strings.EqualFold(r.String(), right.word()) })
		if i < 0 {
			return key, right.invalid("Use Manage, Send or Listen.")
		}
		key.Rights |= rightsInOrder[i]
	}
	if key.Rights&auth.Manage != 0 && key.Rights != allRights {
		return key, badRequest("Manage permission should also include Send and Listen. Add them to the rule '%.60s'.", key.Name)
	}
	return key, nil
}

// newSecret is 256 random bits in 44 characters, like Azure's.
func newSecret() string {
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // it never fails
	return base64.StdEncoding.EncodeToString(secret[:])
}

package model

import "slices"

// commit takes settlements, then cancels, then sends. The first part names the
// entity that it all happens in.
func (n *Namespace) commit(parts []Op) Failure {
	for _, op := range parts {
		if n.find(op.Path) == nil {
			return NoEntity
		}
	}
	home := n.find(parts[0].Path).root
	if err := n.refuseCommit(home, parts); err != "" {
		return err
	}
	var own []Message
	for _, op := range parts {
		switch q := n.find(op.Path); {
		case op.Kind != Send:
			q.apply(op)
			n.forwardDead(q)
		case q == home:
			own = append(own, op.Messages...)
		default:
			for _, m := range op.Messages {
				n.transfers = append(n.transfers, transfer{message: home.newMessage(m), from: home, to: q.path, via: true})
			}
		}
	}
	for _, m := range own {
		home.sendOne(m)
	}
	return ""
}

// refuseCommit judges each part by how things stand before any is carried out.
func (n *Namespace) refuseCommit(home *node, parts []Op) Failure {
	for _, op := range parts {
		q := n.find(op.Path)
		if op.Kind != Send && q.root != home {
			return NotAllowed
		}
		if err := q.refuseMessages(op.Messages); err != "" {
			return err
		}
	}
	var own []Message
	freed := 0
	for i, op := range parts {
		q := n.find(op.Path)
		if op.Kind == Send {
			if q == home {
				own = append(own, op.Messages...)
			}
			continue
		}
		if err := q.Clone().apply(op).Err; err != "" {
			return err
		}
		if op.Lock != "" && slices.ContainsFunc(parts[:i], func(o Op) bool { return o.Lock == op.Lock }) {
			return NotAllowed
		}
		if m, _ := q.locked(op); op.Kind == Complete && n.copies(home, m.body) == 1 {
			freed += m.Size
		}
	}
	// What only passes through has an allowance, which no script uses up.
	switch passing := slices.ContainsFunc(parts, func(op Op) bool { return op.Kind == Send && op.Path != home.path }); {
	case passing && home.config.SendDisabled:
		return Disabled
	case own == nil:
		return ""
	case home.spansPartitions(own):
		return NotAllowed
	}
	return home.refuseSend(own, -freed)
}

func (n *Namespace) copies(root *node, body int64) (count int) {
	for _, q := range n.entity(root) {
		count += len(q.where(func(m *message) bool { return m.body == body }))
	}
	return count
}

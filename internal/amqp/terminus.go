package amqp

import "github.com/peeklock/peeklock/internal/amqp/codec"

// Terminus is what a source and a target have in common.
type Terminus struct {
	Address        string
	Durable        uint32
	ExpiryPolicy   codec.Symbol
	Timeout        uint32
	Dynamic        bool // the peer asks us to create the node and name it
	NodeProperties codec.Map
}

func (t *Terminus) fields(c *coder) {
	c.text(&t.Address)
	c.uint(&t.Durable, 0)
	c.optionalSymbol(&t.ExpiryPolicy)
	c.uint(&t.Timeout, 0)
	c.bool(&t.Dynamic)
	c.table(&t.NodeProperties)
}

// Source is where a link's messages come from.
type Source struct {
	Terminus
	DistributionMode codec.Symbol
	Filter           codec.Map
	DefaultOutcome   State
	Outcomes         []codec.Symbol
	Capabilities     []codec.Symbol
}

func (*Source) descriptor() uint64 { return codeSource }

func (s *Source) fields(c *coder) {
	s.Terminus.fields(c)
	c.optionalSymbol(&s.DistributionMode)
	c.table(&s.Filter)
	c.state(&s.DefaultOutcome)
	c.symbols(&s.Outcomes)
	c.symbols(&s.Capabilities)
}

// Target is where a link's messages go.
type Target struct {
	Terminus
	Capabilities []codec.Symbol

	// Coordinator marks a transaction coordinator, which has only Capabilities.
	Coordinator bool
}

func (t *Target) descriptor() uint64 {
	if t.Coordinator {
		return codeCoordinator
	}
	return codeTarget
}

func (t *Target) fields(c *coder) {
	if !t.Coordinator {
		t.Terminus.fields(c)
	}
	c.symbols(&t.Capabilities)
}

func (c *coder) target(t **Target) {
	if c.absent(*t == nil) {
		return
	}
	if c.reading {
		code := c.readDescriptor()
		if code != codeTarget && code != codeCoordinator {
			c.failf("the descriptor %#x is not a target's", code)
		}
		*t = &Target{Coordinator: code == codeCoordinator}
	}
	c.list(*t)
}

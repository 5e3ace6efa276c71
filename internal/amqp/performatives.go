package amqp

import (
	"math"

	"github.com/peeklock/peeklock/internal/amqp/codec"
)

// Performative is the body of a frame: a pointer to one of the types in this
// file. Their fields are those of part 2.7 and 5.3 of the standard.
type Performative interface{ composite }

// Role is which end of a link a peer is.
type Role bool

// The two roles.
const (
	Sender   Role = false
	Receiver Role = true
)

// SenderSettleMode says whether a link's deliveries are sent already settled.
type SenderSettleMode uint8

// The sender settle modes.
const (
	SendUnsettled SenderSettleMode = iota
	SendSettled
	SendMixed
)

// ReceiverSettleMode says whether a receiver settles at once or after the sender.
type ReceiverSettleMode uint8

// The receiver settle modes.
const (
	SettleFirst ReceiverSettleMode = iota
	SettleSecond
)

// Open starts a connection.
type Open struct {
	ContainerID         string
	Hostname            string
	MaxFrameSize        uint32
	ChannelMax          uint16
	IdleTimeout         uint32 // milliseconds; 0 for none
	OfferedCapabilities []codec.Symbol
	DesiredCapabilities []codec.Symbol
	Properties          codec.Map
}

func (*Open) descriptor() uint64 { return codeOpen }

func (p *Open) fields(c *coder) {
	c.string(&p.ContainerID)
	c.text(&p.Hostname)
	c.uint(&p.MaxFrameSize, math.MaxUint32)
	c.ushort(&p.ChannelMax, math.MaxUint16)
	c.uint(&p.IdleTimeout, 0)
	c.unused() // outgoing-locales
	c.unused() // incoming-locales
	c.symbols(&p.OfferedCapabilities)
	c.symbols(&p.DesiredCapabilities)
	c.table(&p.Properties)
}

// Begin starts a session.
type Begin struct {
	RemoteChannel  Optional[uint16]
	NextOutgoingID uint32
	IncomingWindow uint32
	OutgoingWindow uint32
	HandleMax      uint32
}

func (*Begin) descriptor() uint64 { return codeBegin }

func (p *Begin) fields(c *coder) {
	c.optionalUshort(&p.RemoteChannel)
	c.required("begin.next-outgoing-id").uint(&p.NextOutgoingID, 0)
	c.required("begin.incoming-window").uint(&p.IncomingWindow, 0)
	c.required("begin.outgoing-window").uint(&p.OutgoingWindow, 0)
	c.uint(&p.HandleMax, math.MaxUint32)
	c.unused() // offered-capabilities
	c.unused() // desired-capabilities
	c.unused() // properties
}

// Attach starts a link.
type Attach struct {
	Name                 string
	Handle               uint32
	Role                 Role
	SenderSettleMode     SenderSettleMode
	ReceiverSettleMode   ReceiverSettleMode
	Source               *Source
	Target               *Target
	InitialDeliveryCount Optional[uint32]
	MaxMessageSize       uint64 // 0 for no limit
	OfferedCapabilities  []codec.Symbol
	DesiredCapabilities  []codec.Symbol
	Properties           codec.Map
}

func (*Attach) descriptor() uint64 { return codeAttach }

func (p *Attach) fields(c *coder) {
	c.required("attach.name").string(&p.Name)
	c.required("attach.handle").uint(&p.Handle, 0)
	c.required("attach.role").bool((*bool)(&p.Role))
	c.ubyte((*uint8)(&p.SenderSettleMode), uint8(SendMixed))
	c.ubyte((*uint8)(&p.ReceiverSettleMode), uint8(SettleFirst))
	nested(c, &p.Source)
	c.target(&p.Target)
	c.unused() // unsettled
	c.unused() // incomplete-unsettled
	c.optionalUint(&p.InitialDeliveryCount)
	if !c.absent(p.MaxMessageSize == 0) {
		c.ulong(&p.MaxMessageSize)
	}
	c.symbols(&p.OfferedCapabilities)
	c.symbols(&p.DesiredCapabilities)
	c.table(&p.Properties)
}

// Flow gives a session's windows and, with a handle, a link's credit.
type Flow struct {
	NextIncomingID Optional[uint32]
	IncomingWindow uint32
	NextOutgoingID uint32
	OutgoingWindow uint32
	Handle         Optional[uint32]
	DeliveryCount  Optional[uint32]
	LinkCredit     Optional[uint32]
	Drain          bool
	Echo           bool
}

func (*Flow) descriptor() uint64 { return codeFlow }

func (p *Flow) fields(c *coder) {
	c.optionalUint(&p.NextIncomingID)
	c.required("flow.incoming-window").uint(&p.IncomingWindow, 0)
	c.required("flow.next-outgoing-id").uint(&p.NextOutgoingID, 0)
	c.required("flow.outgoing-window").uint(&p.OutgoingWindow, 0)
	c.optionalUint(&p.Handle)
	c.optionalUint(&p.DeliveryCount)
	c.optionalUint(&p.LinkCredit)
	c.unused() // available
	c.bool(&p.Drain)
	c.bool(&p.Echo)
	c.unused() // properties
}

// Transfer carries a delivery, or a part of one, in its frame's payload.
type Transfer struct {
	Handle        uint32
	DeliveryID    Optional[uint32]
	DeliveryTag   []byte // when read, a part of the frame
	MessageFormat uint32
	Settled       bool
	More          bool
	State         State
	Resume        bool
	Aborted       bool
	Batchable     bool
}

func (*Transfer) descriptor() uint64 { return codeTransfer }

func (p *Transfer) fields(c *coder) {
	c.required("transfer.handle").uint(&p.Handle, 0)
	c.optionalUint(&p.DeliveryID)
	c.borrowed(&p.DeliveryTag)
	c.uint(&p.MessageFormat, 0)
	c.bool(&p.Settled)
	c.bool(&p.More)
	c.unused() // rcv-settle-mode
	c.state(&p.State)
	c.bool(&p.Resume)
	c.bool(&p.Aborted)
	c.bool(&p.Batchable)
}

// Disposition gives the state of a range of deliveries.
type Disposition struct {
	Role      Role
	First     uint32
	Last      Optional[uint32]
	Settled   bool
	State     State
	Batchable bool
}

func (*Disposition) descriptor() uint64 { return codeDisposition }

func (p *Disposition) fields(c *coder) {
	c.required("disposition.role").bool((*bool)(&p.Role))
	c.required("disposition.first").uint(&p.First, 0)
	c.optionalUint(&p.Last)
	c.bool(&p.Settled)
	c.state(&p.State)
	c.bool(&p.Batchable)
}

// Detach ends a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

func (*Detach) descriptor() uint64 { return codeDetach }

func (p *Detach) fields(c *coder) {
	c.required("detach.handle").uint(&p.Handle, 0)
	c.bool(&p.Closed)
	nested(c, &p.Error)
}

// End ends a session.
type End struct{ Error *Error }

func (*End) descriptor() uint64 { return codeEnd }
func (p *End) fields(c *coder)  { nested(c, &p.Error) }

// Close ends a connection.
type Close struct{ Error *Error }

func (*Close) descriptor() uint64 { return codeClose }
func (p *Close) fields(c *coder)  { nested(c, &p.Error) }

// SASLMechanisms is the server's offer.
type SASLMechanisms struct{ Mechanisms []codec.Symbol }

func (*SASLMechanisms) descriptor() uint64 { return codeSASLMechanisms }
func (p *SASLMechanisms) fields(c *coder)  { c.symbols(&p.Mechanisms) }

// SASLInit is the client's choice of mechanism, with its credentials.
type SASLInit struct {
	Mechanism codec.Symbol
	Response  []byte
	Hostname  string
}

func (*SASLInit) descriptor() uint64 { return codeSASLInit }

func (p *SASLInit) fields(c *coder) {
	c.required("sasl-init.mechanism").symbol(&p.Mechanism)
	c.binary(&p.Response)
	c.text(&p.Hostname)
}

// SASLOutcome is the server's verdict.
type SASLOutcome struct{ Code uint8 }

// The codes of a [SASLOutcome].
const (
	SASLOK     = 0
	SASLDenied = 1
)

func (*SASLOutcome) descriptor() uint64 { return codeSASLOutcome }

func (p *SASLOutcome) fields(c *coder) {
	c.required("sasl-outcome.code").ubyte(&p.Code, 0)
	c.unused() // additional-data
}

package servicebus

import (
	"slices"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
	"github.com/peeklock/peeklock/internal/auth"
)

// client is one connection with one session, driven frame by frame.
type client struct {
	*world
	*amqptest.Session
	lastHandle uint32
}

func (w *world) dial() *amqptest.Client {
	c := amqptest.New(w, w.pipe())
	c.Timeout = 2 * time.Minute
	return c
}

func (w *world) begin(c *amqptest.Client) *client {
	w.Helper()
	c.Open(amqp.Open{})
	return &client{world: w, Session: c.Begin(0, 1<<20)}
}

// stranger connects with no SASL layer.
func (w *world) stranger() *client { return w.begin(w.dial()) }

func (w *world) loginAs(key auth.Key) *client {
	w.Helper()
	c := w.dial()
	w.equal(c.SASL("PLAIN", []byte("\x00"+key.Name+"\x00"+key.Secret)), uint8(amqp.SASLOK))
	return w.begin(c)
}

func (w *world) login() *client { return w.loginAs(rootKey) }

// ask sends an attach under a new handle, and returns that.
func (c *client) ask(a *amqp.Attach) uint32 {
	c.Helper()
	c.lastHandle++
	a.Handle = c.lastHandle
	c.Send(a)
	return a.Handle
}

func (c *client) accepted() *amqp.Attach {
	c.Helper()
	reply := amqptest.Expect[*amqp.Attach](c.Client)
	if reply.Source == nil || reply.Target == nil {
		c.Fatalf("refused with %v", c.detached())
	}
	if reply.Role == amqp.Receiver && amqptest.Expect[*amqp.Flow](c.Client).LinkCredit.Value == 0 {
		c.Fatal("no credit came with the attach")
	}
	return reply
}

func (c *client) attach(a *amqp.Attach) uint32 {
	c.Helper()
	c.ask(a)
	return c.accepted().Handle
}

func (c *client) refused() *amqp.Error {
	c.Helper()
	if reply := amqptest.Expect[*amqp.Attach](c.Client); reply.Source != nil || reply.Target != nil {
		c.Fatalf("got the attach %+v, want a refusal", reply)
	}
	return c.detached()
}

func (c *client) refusal(a *amqp.Attach) *amqp.Error {
	c.Helper()
	c.ask(a)
	return c.refused()
}

func (c *client) detached() *amqp.Error {
	c.Helper()
	return amqptest.Expect[*amqp.Detach](c.Client).Error
}

func (c *client) detach(handle uint32) {
	c.Helper()
	c.Send(&amqp.Detach{Handle: handle, Closed: true})
	c.equal(c.detached(), (*amqp.Error)(nil))
}

// quiet requires that the server, once idle, has nothing to say.
func (c *client) quiet() {
	c.Helper()
	synctest.Wait()
	c.Quiet()
}

func to(address string) *amqp.Attach   { return amqptest.Sender(0, address) }
func from(address string) *amqp.Attach { return amqptest.Receiver(0, address) }

func fromSession(filter any) *amqp.Attach {
	a := from("s")
	a.Source.Filter = codec.Map{{Key: codec.Symbol("com.microsoft:session-filter"), Value: filter}}
	return a
}

// outcome reads a disposition, passing over the flows that top up credit.
func (c *client) outcome() amqp.State {
	c.Helper()
	for {
		switch p := c.Client.Next().Body.(type) {
		case *amqp.Flow:
		case *amqp.Disposition:
			c.equal(p.Settled, true)
			return p.State
		default:
			c.Fatalf("got %T %+v, want a disposition", p, p)
		}
	}
}

func (c *client) send(handle uint32, message []byte) amqp.State {
	c.Helper()
	c.Deliver(handle, message)
	return c.outcome()
}

func (c *client) settle(m *message, state amqp.State) amqp.State {
	c.Helper()
	c.Dispose(m.id, m.id, state)
	return c.outcome()
}

var (
	accepted = amqp.State{Kind: amqp.Accepted}
	released = amqp.State{Kind: amqp.Released}
	modified = amqp.State{Kind: amqp.Modified}
)

func section(code uint64, value any) []byte {
	return mustAppend(codec.AppendDescriptor(nil, code), value)
}

func data(body string) []byte { return section(codec.SectionData, []byte(body)) }

// pairs makes a map of alternating keys and values.
func pairs(items ...any) (m codec.Map) {
	for pair := range slices.Chunk(items, 2) {
		m = append(m, codec.Entry{Key: pair[0], Value: pair[1]})
	}
	return m
}

func get(m codec.Map, name string) any {
	v, _ := m.Get(name)
	return v
}

// message is a decoded delivery.
type message struct {
	id       uint32
	transfer *amqp.Transfer
	sections codec.Sections

	header, fields                    codec.List
	delivery, annotations, properties codec.Map
	body                              string
	value                             codec.Map
}

func (w *world) decode(b []byte) *message {
	w.Helper()
	s, err := codec.SplitMessage(b)
	w.check(err)
	valueOf := func(section []byte) any {
		r := codec.SectionReader(section)
		return r.Value()
	}
	m := &message{sections: s}
	m.header, _ = valueOf(s.Header).(codec.List)
	m.fields, _ = valueOf(s.Properties).(codec.List)
	m.delivery, _ = valueOf(s.DeliveryAnnotations).(codec.Map)
	m.annotations, _ = valueOf(s.MessageAnnotations).(codec.Map)
	m.properties, _ = valueOf(s.ApplicationProperties).(codec.Map)
	m.value, _ = valueOf(s.Body).(codec.Map)
	body, _ := valueOf(s.Body).([]byte)
	m.body = string(body)
	return m
}

func (c *client) next() *message {
	c.Helper()
	transfer, b := c.Receive()
	m := c.decode(b)
	m.id, m.transfer = transfer.DeliveryID.Value, transfer
	return m
}

// receive requires the next frame to be a delivery with this body and delivery-count.
func (c *client) receive(body string, failures uint32) *message {
	c.Helper()
	m := c.next()
	c.equal(m.body, body)
	c.equal(m.header[codec.HeaderDeliveryCount], failures)
	return m
}

// rpc is a pair of links to $cbs or a $management node.
type rpc struct {
	*client
	requests, replies uint32
	replyTo           string
}

func (c *client) rpcWithoutCredit(node string) *rpc {
	c.Helper()
	replies := from(node)
	replies.Target.Address, replies.SenderSettleMode = "replies from "+node, amqp.SendSettled
	return &rpc{c, c.attach(to(node)), c.attach(replies), replies.Target.Address}
}

func (c *client) rpc(node string) *rpc {
	c.Helper()
	r := c.rpcWithoutCredit(node)
	c.Credit(r.replies, 0, 1<<20, false)
	return r
}

func encodeRequest(id, replyTo any, properties codec.Map, body any) []byte {
	return slices.Concat(
		section(codec.SectionProperties, codec.List{id, nil, nil, nil, replyTo}),
		section(codec.SectionApplicationProperties, properties),
		section(codec.SectionValue, body))
}

func (r *rpc) request(properties codec.Map, body any) *message {
	r.Helper()
	r.equal(r.send(r.requests, encodeRequest("id", r.replyTo, properties, body)), accepted)
	return r.next()
}

func (r *rpc) manage(operation string, body ...any) *message {
	r.Helper()
	return r.request(pairs("operation", "com.microsoft:"+operation), pairs(body...))
}

// ok is manage for an operation that must succeed. It returns the reply's body.
func (r *rpc) ok(operation string, body ...any) codec.Map {
	r.Helper()
	reply := r.manage(operation, body...)
	r.equal(reply.properties, pairs("statusCode", int32(200), "statusDescription", "OK"))
	return reply.value
}

func (w *world) wantFailure(reply *message, status int32, condition codec.Symbol, text string) {
	w.Helper()
	description, _ := get(reply.properties, "statusDescription").(string)
	got, _ := get(reply.properties, "errorCondition").(codec.Symbol)
	w.wantError(&amqp.Error{Condition: got, Description: description}, condition, text)
	w.equal(get(reply.properties, "statusCode"), status)
}

func putToken(path string) codec.Map {
	return pairs("operation", "put-token", "type", "servicebus.windows.net:sastoken", "name", "sb://host/"+path)
}

func token(key auth.Key, path string, life time.Duration) string {
	return auth.Sign(key, "sb://host/"+path, now().Add(life))
}

// put returns the reply's status.
func (r *rpc) put(path, token string) int32 {
	r.Helper()
	return get(r.request(putToken(path), token).properties, "status-code").(int32)
}

package definition

// Call says which connector operation a step is. The built-in and the managed
// form of an operation differ only in how their inputs and outputs are spelled.
type Call struct {
	Connector string // [ServiceBus] or [EventGrid]
	Operation Operation
	Managed   bool   // an ApiConnection or an ApiConnectionWebhook
	ID        string // a built-in form's operationId

	// Service Bus.
	Topic    bool // it is about a topic's subscription
	Batch    bool // it takes or gives an array of messages
	PeekLock bool // Receive leaves the messages locked
	Session  bool // a built-in form for sessions. A managed form says so in its queries

	GridTopic string // where Publish sends, or empty if no file says
}

// The connectors that need no mapping.
const (
	ServiceBus = "servicebus"
	EventGrid  = "eventgrid"
)

// Operation is what a connector is asked to do.
type Operation string

// The operations. Receive and Subscribe are the ones that a trigger can have.
const (
	Receive         Operation = "receive"
	ReceiveDeferred Operation = "receiveDeferred"
	Send            Operation = "send"
	Complete        Operation = "complete"
	Abandon         Operation = "abandon"
	Defer           Operation = "defer"
	DeadLetter      Operation = "deadLetter"
	RenewLock       Operation = "renewLock"
	RenewSession    Operation = "renewSession"
	CloseSession    Operation = "closeSession"

	Subscribe Operation = "subscribe"
	Publish   Operation = "publish"
)

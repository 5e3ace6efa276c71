package wire

// Cluster answers GET /cluster. A node is named by the address of its node port.
type Cluster struct {
	Self     string   `json:"self"`     // the node that answered
	Nodes    []string `json:"nodes"`    // those that have leases
	Services string   `json:"services"` // the one that runs Event Grid and the workflow engines

	// Entities has the owner of each queue, topic and event hub, or "" for one that is moving.
	Entities map[string]string `json:"entities"`
}

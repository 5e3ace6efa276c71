package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

// Movable collects from services that move between the nodes of a cluster, while they are here.
type Movable struct {
	mu   sync.RWMutex
	here []prometheus.Collector
}

// Set returns once the collectors that it replaces are no longer in use.
func (m *Movable) Set(here []prometheus.Collector) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.here = here
}

// Describe says nothing, which has the registry take the series as they come.
func (*Movable) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (m *Movable) Collect(out chan<- prometheus.Metric) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for _, c := range m.here {
		c.Collect(out)
	}
}

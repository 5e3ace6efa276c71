// Package backlog measures what a deep queue costs: memory, restart time, the
// rate at which it drains, and disk space. It holds only benchmarks, which
// "make bench-backlog" runs. docs/durability.md has the results.
package backlog

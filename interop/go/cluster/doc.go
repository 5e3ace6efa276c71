// Package cluster is the proof that a cluster keeps its promises. Its tests start
// PostgreSQL, etcd and three nodes, drive them with the official SDKs through
// faults, and check the history of what the clients were told.
//
// A plain go test runs the short form, on loopback. scripts/cluster-test.sh runs
// the full one, which also cuts the network.
package cluster

package main

import (
	"context"
	"slices"
	"time"
)

// scenario is one table of the report.
type scenario struct {
	name, title string
	duration    time.Duration // of one contender's turn
	metrics     []metric
	contenders  func(*bench) []contender
	targets     []target
}

const (
	floor       = "one synced 1 KiB write"
	bareSyncing = "a bare server that syncs"
	barePebble  = "a bare server on Peeklock's store"
	bareRelay   = "a bare server that stores nothing, 1,000 connections"
	slowSync    = "5 ms added to each sync"
)

var (
	loadMetrics  = []metric{throughput, serverCPU, betweenCPU, clientCPU}
	storeMetrics = []metric{throughput, serverCPU, databaseCPU, clientCPU}
	onlyPeeklock = []string{peeklock}
)

var scenarios = []scenario{
	{
		name: "standard", title: "The standard load", duration: 2 * time.Second, metrics: loadMetrics,
		contenders: onAll(func(*load) {}),
		targets: []target{
			{metric: serverCPU, against: row{Broker: rabbitMQ}, bound: atMost, limit: 1.0 / 3},
			{metric: serverCPU, against: row{Broker: natsFile}, bound: below, limit: 1},
			{metric: throughput, against: row{Broker: rabbitMQ}, bound: atLeast, limit: 1.5},
			{metric: throughput, against: row{Broker: natsSync}, bound: atLeast, limit: 10},
			{metric: throughput, against: row{Broker: natsFile}},
		},
	},
	{
		name: "single", title: "One send at a time, until it is confirmed", duration: 400 * time.Millisecond, metrics: []metric{p50, p99},
		contenders: func(b *bench) []contender {
			return append(onAll(oneAtATime)(b), contender{floor, "", b.syncedWrite},
				b.bare(bareSyncing, changed(oneAtATime), "-store", inRing), b.bare(barePebble, changed(oneAtATime), "-store", inPebble))
		},
		targets: []target{
			{metric: p50, against: row{Broker: rabbitMQ}, bound: atMost, limit: 0.5},
			{metric: p50, against: row{Broker: natsFile}},
			{metric: p50, against: row{Broker: natsSync}},
			{metric: p50, against: row{Broker: floor}},
			{metric: p50, against: row{Broker: bareSyncing}},
			{metric: p50, against: row{Broker: barePebble}},
			{metric: p50, floor: bareSyncing, against: row{Broker: rabbitMQ}},
			{metric: p50, floor: barePebble, against: row{Broker: rabbitMQ}},
		},
	},
	{
		name: "slow-sync", title: "A slow disk, with 2,048 sends in flight", duration: 1500 * time.Millisecond, metrics: loadMetrics,
		contenders: onSlowDisk,
		targets:    []target{{metric: throughput, variant: slowSync, bound: atLeast, limit: 0.7}},
	},
	variation("second", "mode second", 0, func(l *load) { l.modeSecond = true }),
	variation("queues", "1,000 queues", 2, func(l *load) { l.queues, l.senders, l.receivers = 1000, 1000, 1000 }),
	manyConnections(),
	variation("sessions", "10,000 sessions", 2, func(l *load) { l.sessions, l.receivers = true, 10_000 }),
	{
		name: "in-process", title: "In process, on the memory store: send, receive and complete one message", duration: 250 * time.Millisecond, metrics: []metric{elapsed},
		contenders: inProcess,
		targets: []target{
			{metric: elapsed, variant: singly, against: row{Broker: protoActor, Variant: byChannel}, bound: atMost, limit: 3},
			{metric: elapsed, variant: singly, against: row{Broker: protoActor, Variant: byFuture}},
			{metric: elapsed, variant: batched, against: row{Broker: protoActor, Variant: byChannel}, bound: below, limit: 1},
			{metric: elapsed, variant: batched, against: row{Broker: protoActor, Variant: byFuture}},
		},
	},
	{
		name: "start", title: "Starting with no data", duration: 500 * time.Millisecond, metrics: []metric{startTime, memory},
		contenders: func(b *bench) []contender { return b.each([]string{peeklock, natsFile}, "", fromNothing) },
		targets: []target{
			{metric: startTime, against: row{Broker: natsFile}, bound: atMost, limit: 5},
			{metric: memory, against: row{Broker: natsFile}, bound: atMost, limit: 3},
		},
	},
	{
		name: "idle", title: "Idle with 10,000 queues", duration: 1500 * time.Millisecond, metrics: []metric{idleCPU, memory},
		contenders: func(b *bench) []contender { return b.each(onlyPeeklock, "", idleWith(10_000)) },
		targets:    []target{{metric: idleCPU, absolute: true, bound: below, limit: 1}},
	},
	{
		name: "latency", title: "From when a send is due until it is received, at half of each broker's own top rate", duration: time.Second,
		metrics:    []metric{throughput, p50, p99, p999},
		contenders: func(b *bench) []contender { return b.each(allBrokers, "", atHalfLoad) },
		targets:    besidePeers(p50, p99),
	},
	sideBySide("small", "Bodies of 64 B", func(l *load) { l.size = 64 }),
	sideBySide("large", "Bodies of 256 KiB, with 32 sends in flight and prefetch 16", func(l *load) { l.size, l.inFlight, l.prefetch = 256<<10, 32, 16 }),
	sideBySide("fan-out", "Fan-out to 10 subscriptions, counted by messages sent", func(l *load) { l.subscriptions, l.receivers = 10, 10 }),
	variation("sdk", "the official Go SDK", 0, func(l *load) { l.sdk = true }),
	{
		name: "ingest", title: "Event Hubs: appending to a log in batches of 100, through each broker's official Go client", duration: time.Second, metrics: loadMetrics,
		contenders: func(b *bench) []contender { return b.each([]string{peeklock, natsFile}, "", ingesting(ingestLoad)) },
		targets: []target{
			{metric: serverCPU, against: row{Broker: natsFile}, bound: atMost, limit: 1},
			{metric: throughput, against: row{Broker: natsFile}},
		},
	},
	onStores("postgres", "The standard load on PostgreSQL", storeMetrics, func(*load) {}),
	onStores("postgres-queues", "The standard load with 100 queues on PostgreSQL", storeMetrics, func(l *load) { l.queues, l.senders, l.receivers = 100, 100, 100 }),
	onStores("postgres-single", "One send at a time on PostgreSQL", []metric{p50, p99}, oneAtATime),
	inCluster("cluster", "The standard load in a cluster of two, with the CPU of both nodes", storeMetrics, func(*load) {}),
	inCluster("cluster-single", "One send at a time in a cluster of two", []metric{p50, p99}, oneAtATime),
}

func oneAtATime(l *load) { l.producers, l.inFlight, l.senders, l.sendsFirst = 1, 1, 1, true }

// manyConnections also shows what that load costs with no broker's work in it.
func manyConnections() scenario {
	change := func(l *load) { l.connections, l.senders, l.receivers = 500, 500, 500 }
	s := variation("connections", "1,000 connections", 2, change)
	builds := s.contenders
	s.contenders = func(b *bench) (all []contender) {
		if all = builds(b); len(all) > 0 {
			all = append(all, b.bare(bareRelay, changed(change)))
		}
		return all
	}
	s.targets = append(s.targets, target{metric: serverCPU, floor: bareRelay, against: row{Broker: peeklock}})
	return s
}

func changed(change func(*load)) load {
	l := standardLoad
	change(&l)
	return l
}

func onAll(change func(*load)) func(*bench) []contender {
	return func(b *bench) []contender { return b.each(allBrokers, "", under(changed(change))) }
}

// onSlowDisk serves both rows from a child, so that they differ only in the delay.
func onSlowDisk(b *bench) []contender {
	if !slices.Contains(b.brokers, peeklock) {
		return nil
	}
	try := under(changed(func(l *load) { l.inFlight = 2048 }))
	return []contender{
		{peeklock, slowSync, func(ctx context.Context) (trial, error) { return try(ctx, b.child("-sync-delay", "5ms")) }},
		{peeklock, "", func(ctx context.Context) (trial, error) { return try(ctx, b.child()) }},
	}
}

func sideBySide(name, title string, change func(*load)) scenario {
	return scenario{
		name: name, title: title, duration: 750 * time.Millisecond, metrics: loadMetrics,
		contenders: onAll(change), targets: besidePeers(throughput, serverCPU),
	}
}

func besidePeers(metrics ...metric) (targets []target) {
	for _, m := range metrics {
		for _, peer := range []string{rabbitMQ, natsFile, natsSync} {
			targets = append(targets, target{metric: m, against: row{Broker: peer}})
		}
	}
	return targets
}

// variation sets Peeklock under a changed load beside itself under the standard
// one. Its CPU per message may be limit times as much, or any if that is zero.
func variation(name, variant string, limit float64, change func(*load)) scenario {
	cpu := target{metric: serverCPU, variant: variant, limit: limit}
	if limit > 0 {
		cpu.bound = atMost
	}
	return scenario{
		name: name, title: "Peeklock under the standard load with " + variant + ", and without", duration: 1500 * time.Millisecond, metrics: loadMetrics,
		contenders: func(b *bench) []contender {
			return slices.Concat(b.each(onlyPeeklock, variant, under(changed(change))), b.each(onlyPeeklock, "", under(standardLoad)))
		},
		targets: []target{cpu, {metric: throughput, variant: variant}},
	}
}

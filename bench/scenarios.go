package main

import (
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

var (
	loadMetrics  = []metric{throughput, serverCPU, betweenCPU, clientCPU}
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
	variation("second", "mode second", 0, func(l *load) { l.modeSecond = true }),
	variation("queues", "1,000 queues", 2, func(l *load) { l.queues, l.senders, l.receivers = 1000, 1000, 1000 }),
	variation("connections", "1,000 connections", 2, func(l *load) { l.connections, l.senders, l.receivers = 500, 500, 500 }),
	variation("sessions", "10,000 sessions", 2, func(l *load) { l.sessions, l.receivers = true, 10_000 }),
	//MORE
}

func changed(change func(*load)) load {
	l := standardLoad
	change(&l)
	return l
}

func onAll(change func(*load)) func(*bench) []contender {
	return func(b *bench) []contender { return b.each(allBrokers, "", under(changed(change))) }
}

// variation sets Peeklock under a changed load beside itself under the standard
// one. Its CPU per message may be limit times as much, or any if that is zero.
func variation(name, variant string, limit float64, change func(*load)) scenario {
	cpu := target{metric: serverCPU, variant: variant, limit: limit}
	if limit > 0 {
		cpu.bound = atMost
	}
	return scenario{
		name: name, title: "The standard load with " + variant, duration: 1500 * time.Millisecond, metrics: loadMetrics,
		contenders: func(b *bench) []contender {
			return slices.Concat(b.each(onlyPeeklock, variant, under(changed(change))), b.each(onlyPeeklock, "", under(standardLoad)))
		},
		targets: []target{cpu, {metric: throughput, variant: variant}},
	}
}

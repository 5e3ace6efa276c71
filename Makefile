# make test is the one entry: it is what CI runs. The other targets are its
# parts, and the runs that take too long for it.

MODULES := . interop/go interop/sql bench
SUITES  := interop-python interop-java interop-javascript interop-console

# For suites that spend much of their time waiting.
TWO_AT_ONCE = $(MAKE) -j2 $(if $(filter output-sync,$(.FEATURES)),-O)

# Lint has run go vet, so go test need not analyse every dependency again.
export GOFLAGS := $(shell go env GOFLAGS) -vet=off
# Or each test binary would sleep for a second as it ends.
export GORACE ?= atexit_sleep_ms=0

.PHONY: $(SUITES) interop-cluster interop-sql etcd cluster-test postgres-test test build dist lint unit alerts mutants interop install-check conformance stress crash fuzz bench soak bench-sessions bench-backlog

test: lint unit alerts mutants interop install-check

build:
	scripts/build.sh -o bin/peeklock

dist:
	scripts/dist.sh

lint:
	scripts/lint.sh $(MODULES)

etcd:
	scripts/suite.sh scripts/etcd.sh

unit: etcd
	go test -race ./...
	cd bench && go test -race

alerts:
	scripts/suite.sh scripts/alerts.sh

mutants:
	go test -tags mutants -count=1 ./stress/mutants

# With no package named, go test prints what a suite has to say about a skip.
interop: etcd
	cd interop/go && go test -race -count=1
	$(TWO_AT_ONCE) interop-cluster interop-sql
	cd interop/go && go test -count=1 -run Thousand
	go build -o bin/ ./interop/host ./cmd/peeklock
	$(TWO_AT_ONCE) $(SUITES)
	cd interop/go && go test -race -count=1 -tags matrix -run Matrix

interop-cluster:
	cd interop/go/cluster && go test -count=1

interop-sql:
	cd interop/sql && go test -race -count=1

$(SUITES): interop-%:
	INTEROP_HOST=$(CURDIR)/bin/host INTEROP_BINARY=$(CURDIR)/bin/peeklock scripts/suite.sh interop/$*/run test

install-check:
	scripts/install-check.sh

conformance:
	scripts/conformance.sh

postgres-test:
	scripts/postgres-test.sh

cluster-test:
	scripts/cluster-test.sh

stress:
	go test -race -count=1 -timeout 0 ./stress -stress.seed=0 -stress.scale=20
	go test -tags mutants -count=1 -timeout 0 ./stress/mutants -all

crash:
	go test -count=1 -timeout 0 -v ./stress/crash -run TestPowerCuts -runs 10000
	go test -count=1 -timeout 0 ./internal/storage/pebbledb -seeds 400
	cd interop/go && go test -count=1 -timeout 0 -v -run TestKillUnderLoad -kill-rounds 100

fuzz:
	scripts/fuzz.sh

bench:
	scripts/bench.sh $(ARGS)

soak:
	scripts/bench.sh soak $(ARGS)

bench-sessions:
	go test ./stress -run '^$$' -bench Sessions -benchtime 300ms

MESSAGES ?= 1000000
SHAPE    ?= .
bench-backlog:
	CGO_ENABLED=0 go test ./stress/backlog -run '^$$' -bench './$(SHAPE)' -benchtime 1x -timeout 0 -messages $(MESSAGES)

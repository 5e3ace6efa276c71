# make test is the one entry: it is what CI runs. The other targets are its
# parts, and the runs that take too long for it.

LINT_VERSION := v2.15.0
LINT         := $(CURDIR)/.tools/golangci-lint-$(LINT_VERSION)
MODULES      := . interop/go interop/sql

.PHONY: test build lint unit interop mutants install-check stress crash fuzz bench-sessions bench-backlog

test: lint unit interop mutants install-check

build:
	CGO_ENABLED=0 go build -o bin/peeklock ./cmd/peeklock

$(LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv $(dir $@)golangci-lint $@

lint: $(LINT)
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	for module in $(MODULES); do (cd $$module && go mod tidy -diff && go vet ./... && $(LINT) run) || exit 1; done

unit:
	go test -race ./...

interop:
	cd interop/go && go test -race -count=1 ./...
	cd interop/sql && go test -race -count=1 ./...

install-check:
	scripts/install-check.sh

fuzz:
	scripts/fuzz.sh

bench-sessions:
	go test ./stress -run '^$$' -bench Sessions -benchtime 300ms

MESSAGES ?= 1000000
bench-backlog:
	CGO_ENABLED=0 go test ./stress/backlog -run '^$$' -bench . -benchtime 1x -timeout 0 -messages $(MESSAGES)

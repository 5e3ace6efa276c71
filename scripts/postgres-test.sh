#!/bin/sh
# Runs the SDK suites against servers whose store is a PostgreSQL that it starts
# itself. Name some of go, python, java and javascript, or none for all. Tests
# that start the binary on a data folder stay on Pebble.
set -eu
cd "$(dirname "$0")/.."

[ $# -gt 0 ] || set -- go python java javascript
for suite; do
	case $suite in
	go | python | java | javascript) ;;
	*) echo "$suite is no suite: name some of go, python, java and javascript" >&2 && exit 2 ;;
	esac
done

go build -o bin/ ./interop/host ./interop/host/withpostgres ./cmd/peeklock
export INTEROP_HOST="$PWD/bin/host" INTEROP_BINARY="$PWD/bin/peeklock"
for suite; do
	if [ "$suite" = go ]; then
		bin/withpostgres go test -C interop/go -race -count=1
	else
		bin/withpostgres scripts/suite.sh "interop/$suite/run" test
	fi
done

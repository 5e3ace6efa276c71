#!/bin/sh
# Builds the benchmark and runs it with the given arguments: see -help.
set -eu
cd "$(dirname "$0")/.."

CGO_ENABLED=0 go build -C bench -o ../.tools/bench .
exec .tools/bench "$@"

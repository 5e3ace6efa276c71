#!/usr/bin/env bash
# Builds the server as for a release (see docs/packaging.md). The arguments are further flags for go build.
set -euo pipefail
cd "$(dirname "$0")/.."

CGO_ENABLED=0 go build -tags grpcnotrace -pgo cmd/peeklock/release.pgo "$@" ./cmd/peeklock

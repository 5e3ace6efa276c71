#!/usr/bin/env bash
# Records the profile that guides the compiler in a release build. It needs Linux, an
# idle machine and a few minutes. A stale profile is harmless, but gains less.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

CGO_ENABLED=0 go build -C bench -trimpath -o "$work/bench" .
for scenario in standard queues connections sessions ingest; do
	"$work/bench" -brokers peeklock -only $scenario -rounds 2 -scale 2 -cpuprofile "$work/cpu-$scenario" >/dev/null
done
go tool pprof -proto "$work"/cpu-* >"$work/merged"
cp "$work/merged" cmd/peeklock/release.pgo

#!/bin/sh
# Runs the full form of the cluster's proof, in a network namespace of its own. It needs
# Linux, PostgreSQL, iproute2 and util-linux. Arguments go to go test, as in -race or -run NAME.
set -eu
cd "$(dirname "$0")/.."

for program in ip nsenter unshare; do
	command -v "$program" >/dev/null || { echo "$program is not on the PATH: install iproute2 and util-linux." >&2; exit 1; }
done
isolate="unshare --net"
[ "$(id -u)" = 0 ] || isolate="unshare --user --map-current-user --keep-caps --net"
$isolate true || { echo "This user may not make network namespaces: allow unprivileged user namespaces, or run as root." >&2; exit 1; }

scripts/etcd.sh >/dev/null
go list -deps ./cmd/peeklock >/dev/null # the tests build it where nothing can be downloaded

# CI=true fails a test that would be skipped for want of a program.
cd interop/go/cluster
CI=true exec go test -exec "$isolate" -count=1 -timeout 15m -v "$@" -args -full

#!/usr/bin/env bash
# Runs the tests that Microsoft ships in its Go SDK for use against real Azure,
# against Peeklock. Needs Linux with user namespaces, iproute2 and curl.
#
#   scripts/conformance.sh [all|root|admin|internal] [PATTERN]
#
# PATTERN picks top-level tests, as go test -run does. CONFORMANCE_JOBS is how
# many run at once, and CONFORMANCE_SERVER a peeklock binary to use as it is.
set -euo pipefail
cd "$(dirname "$0")/.."

sdk=github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus@v1.11.0
live_in_sdk=121 # so that a fault in telling live tests apart cannot shrink the suite
declare -A folders=([root]=. [admin]=admin [internal]=internal)
which=${1:-all} pattern=${2:-.}

die() {
	echo "conformance: $*" >&2
	exit 1
}

if [ "$which" = all ]; then
	packages=(root internal admin)
else
	[ -n "${folders[$which]:-}" ] || die "no package \"$which\": give all, root, admin or internal"
	packages=("$which")
fi
PATH=$PATH:/usr/sbin:/sbin
for tool in go unshare ip tc curl; do
	command -v $tool >/dev/null || die "$tool is not installed"
done
unshare -rn true || die "cannot make a network namespace, and the tests run nowhere else: allow unprivileged user namespaces"
unshare -rn tc qdisc add dev lo root tbf rate 1mbit burst 128k latency 1s || die "cannot limit the loopback's rate: load the kernel module sch_tbf"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin" "$work/results"

# copy_sdk makes the only edit. Without it the tests would try Azure's sign-in
# and the cloud metadata address.
copy_sdk() {
	local source helpers=internal/test/test_helpers.go
	(cd "$work" && go mod download $sdk)
	source=$(cd "$work" && go list -m -f '{{.Dir}}' $sdk)
	cp -r "$source" "$work/sdk"
	chmod -R u+w "$work/sdk"
	sed -i 's/credential\.New(nil)/\&credential.Fake{}, error(nil)/' "$work/sdk/$helpers"
	if [ "$(grep -cF '&credential.Fake{}, error(nil)' "$work/sdk/$helpers")" != 1 ] || grep -rqF 'credential.New(' "$work/sdk"; then
		die "the edit that replaces the real credential did not apply"
	fi
}

# With -trimpath the build cache knows the copy again in another folder.
build() {
	for package in "${packages[@]}"; do
		(cd "$work/sdk/${folders[$package]}" && CGO_ENABLED=0 GOWORK=off go test -c -trimpath -vet=off -o "$work/bin/$package.test")
	done
	if [ -n "${CONFORMANCE_SERVER:-}" ]; then
		cp "$CONFORMANCE_SERVER" "$work/bin/peeklock"
	else
		go build -o "$work/bin/peeklock" ./cmd/peeklock
	fi
}

list() {
	for package in "${packages[@]}"; do
		unshare -rn env -i "$work/bin/$package.test" -test.list "$pattern" 2>/dev/null |
			sed -n "s|^Test.*|$package ${folders[$package]} &|p"
	done
}

# score counts passes: a live test that is skipped, or leaves no verdict, has not passed.
score() {
	local live=0 passed=0 unexpected=0 package name verdict reason
	while read -r package _ name; do
		verdict=$(cat "$work/results/$package.$name/verdict" 2>/dev/null || echo "no verdict")
		[ "$verdict" != offline ] || continue
		live=$((live + 1))
		reason=$(sed -n "s/^$package $name: //p" conformance/expected.txt)
		if [ "$verdict" = passed ]; then
			passed=$((passed + 1))
			[ -z "$reason" ] || echo "passed, so take it off conformance/expected.txt: $package $name"
		elif [ -n "$reason" ]; then
			echo "$verdict, as expected: $package $name: $reason"
		else
			unexpected=$((unexpected + 1))
			echo "NOT PASSED ($verdict): $package $name"
			logs=${logs:-$(mktemp -d -t conformance-logs.XXXXXX)}
			cat "$work/results/$package.$name/"*.log >"$logs/$package.$name.log" || true
		fi
	done <"$work/tests"

	echo "$passed of $live live tests passed, in $SECONDS s"
	((unexpected == 0)) || die "$unexpected did not pass that should; their output is in $logs"
	((live > 0)) || die "no live test matches \"$pattern\""
	[ "$which $pattern" != "all ." ] || ((live == live_in_sdk)) || die "found $live live tests, but the SDK has $live_in_sdk"
}

copy_sdk
build
list >"$work/tests"
echo "built in $SECONDS s; running the live ones of $(wc -l <"$work/tests") tests"

# Most tests wait in real time, so many run at once. The empty environment keeps
# proxies and the user's Azure settings from them.
SECONDS=0
xargs -r -L 1 -P "${CONFORMANCE_JOBS:-16}" \
	unshare -rn env -i PATH="$PATH" conformance/one.sh "$(readlink /proc/self/ns/net)" "$work" <"$work/tests" || true
score

#!/usr/bin/env bash
# Runs one of the SDK's tests against a server of its own, and leaves a verdict.
# scripts/conformance.sh starts it in a new network namespace.
set -euo pipefail

if (($# != 5)) || [ "$1" = "$(readlink /proc/self/ns/net)" ] || [ -n "$(ip -o link show up)" ]; then
	echo "conformance: the tests run only in a new network namespace: use scripts/conformance.sh" >&2
	exit 255
fi
ip link set lo up

# The tests were written for a real network. One of them requires that a megabyte
# does not arrive within 20 ms, which over bare loopback it does.
tc qdisc add dev lo root tbf rate 100mbit burst 128k latency 1s

work=$2 package=$3 folder=$4 name=$5
config=$(realpath "$(dirname "$0")/Config.json")
out=$work/results/$package.$name
address=localhost:5300 # not 5671: one test needs that port closed
mkdir "$out"
cd "$work/sdk/$folder"

# The two subtests that are left out call Microsoft's sign-in service.
run() {
	"$work/bin/$package.test" -test.v -test.timeout 10m -test.run "^$name\$" \
		-test.skip 'UnauthorizedCreds/invalid_identity_creds' >"$out/1-test.log" 2>&1
}
said() { grep -q "^ *--- $1" "$out/1-test.log"; }

# A live test is one that skips, in whole or in part, when it is given no service.
if run && ! said SKIP; then
	echo offline >"$out/verdict"
	exit
fi

"$work/bin/peeklock" serve --dev --listen "127.0.0.1:${address#*:}" --data "$out/data" --config "$config" >"$out/2-server.log" 2>&1 &
server=$!
trap 'kill $server 2>/dev/null; wait; rm -rf "$out/data"' EXIT
deadline=$((SECONDS + 120))
until curl -fs -m 10 "http://$address/health" >/dev/null; do
	if ! kill -0 $server 2>/dev/null || ((SECONDS > deadline)); then
		echo "the server did not start" >"$out/verdict"
		exit
	fi
	sleep 0.2
done
curl -fsS -o "$out/ca.pem" "http://$address/-/ca.pem"

connection() { echo "Endpoint=sb://$address/;SharedAccessKeyName=$1;SharedAccessKey=$2"; }
root=$(connection RootManageSharedAccessKey SAS_KEY_VALUE)
set -a
AZURE_RECORD_MODE=live
SSL_CERT_FILE=$out/ca.pem
SERVICEBUS_ENDPOINT=$address
SERVICEBUS_ENDPOINT_PREMIUM=$address
SERVICEBUS_CONNECTION_STRING=$root
SERVICEBUS_CONNECTION_STRING_PREMIUM=$root
SERVICEBUS_CONNECTION_STRING_NO_MANAGE=$(connection NoManage no-manage-key)
SERVICEBUS_CONNECTION_STRING_SEND_ONLY=$(connection SendOnly send-only-key)
SERVICEBUS_CONNECTION_STRING_LISTEN_ONLY=$(connection ListenOnly listen-only-key)
set +a

began=$SECONDS
if ! run || ! said "PASS: $name "; then
	verdict=failed
	! said "SKIP: $name " || verdict=skipped
elif said SKIP; then
	verdict=skipped # Go passes a test whose subtests all skip
else
	verdict=passed
fi
echo $verdict >"$out/verdict"
printf '%-8s %3d s  %s %s\n' $verdict $((SECONDS - began)) "$package" "$name"

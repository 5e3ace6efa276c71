#!/usr/bin/env bash
# Checks the two ways in which people get Peeklock, on the last commit:
# "go install" in a clone, and importing the library from a git URL.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git clone --quiet . "$work/clone"
git -C "$work/clone" checkout --quiet -B install-check
(cd "$work/clone" && GOBIN="$work/bin" go install ./cmd/peeklock)
"$work/bin/peeklock" demo | grep 'MaxDeliveryCountExceeded' >/dev/null

mkdir "$work/app"
cp scripts/testdata/app.go "$work/app/main.go"
cd "$work/app"
go mod init example.test/app 2>/dev/null
export GOPRIVATE=$module GIT_CONFIG_COUNT=1
export GIT_CONFIG_KEY_0="url.file://$work/clone.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
go get "$module@$(git -C "$work/clone" rev-parse HEAD)" 2>&1 | tail -n 1
[ "$(go run -mod=mod . 2>"$work/log")" = "handled invoice" ] || { cat "$work/log"; exit 1; }

if go list -deps . | grep -q pebble; then
	echo "a program that imports only broker, actors and consumers links Pebble" >&2
	exit 1
fi
echo "install check passed"

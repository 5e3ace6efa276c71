#!/usr/bin/env bash
# Has promtool check the alert rules, run their tests, and lint a real scrape.
# Without one on the PATH it is unpacked into .tools, which starts no service.
set -euo pipefail
cd "$(dirname "$0")/.."

from_debian() {
	(cd "$1" && apt-get download -qq "$2") && dpkg-deb --fsys-tarfile "$1/$2"_*.deb | tar -x -C "$1" --strip-components 2 ./usr/bin/promtool
}

from_conda() {
	micromamba create --yes --quiet --prefix "$1/conda" --override-channels --channel conda-forge prometheus &&
		mkdir -p "$1/bin" && cp -L "$1/conda/bin/promtool" "$1/bin"
}

promtool=$(command -v promtool || echo "$PWD/.tools/promtool")
if [ ! -x "$promtool" ]; then
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	# Debian 13 and later have promtool in a package of its own.
	if ! { from_debian "$scratch" promtool || from_debian "$scratch" prometheus || from_conda "$scratch"; } >"$scratch/log" 2>&1; then
		cat "$scratch/log" >&2
		echo "promtool is not on the PATH, and neither apt-get nor micromamba could fetch it: install Prometheus." >&2
		exit 77
	fi
	mkdir -p .tools
	mv "$scratch/bin/promtool" "$promtool"
fi

"$promtool" check rules --lint-fatal deploy/alerts.yml
"$promtool" test rules deploy/alerts_test.yml
go test -race -count=1 ./internal/metrics -run TestPromtool -promtool "$promtool"

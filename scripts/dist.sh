#!/usr/bin/env bash
# Builds static binaries, stamped with $VERSION or else with what git says.
#   dist.sh [OS/ARCH...]           into dist/, with checksums; by default for all platforms
#   dist.sh --binary FILE OS/ARCH  one, as the Dockerfile does
set -euo pipefail
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
if [[ ! $version =~ ^[A-Za-z0-9._+-]+$ ]]; then
	echo "the version '$version' would not fit a file's name: set VERSION to letters, digits and any of ._+-" >&2
	exit 1
fi

build() {
	GOOS=${2%/*} GOARCH=${2#*/} scripts/build.sh -trimpath -o "$1" \
		-ldflags "-s -w -X $(go list -m)/internal/version.version=$version"
}

if [[ ${1:-} == --binary ]]; then
	build "$2" "$3"
	exit
fi

(($#)) || set -- {linux,darwin,windows}/{amd64,arm64}
rm -rf dist
for platform; do
	file=dist/peeklock-$version-${platform/\//-}
	[[ $platform != windows/* ]] || file+=.exe
	echo "$file"
	build "$file" "$platform"
done

cp LICENSE internal/taskhub/pb/NOTICE dist/
cd dist
sum=(sha256sum)
command -v sha256sum >/dev/null || sum=(shasum -a 256) # macOS
"${sum[@]}" peeklock-* >SHA256SUMS

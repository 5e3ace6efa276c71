#!/usr/bin/env bash
# Checks the given Go modules with gofmt, go vet and golangci-lint, which it installs in .tools.
set -euo pipefail
cd "$(dirname "$0")/.."

version=2.12.2
prefix=$PWD/.tools/golangci-lint-$version
# conda-forge's build saves compiling it.
if [ ! -x "$prefix/bin/golangci-lint" ]; then
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "golangci-lint=$version" 2>/dev/null ||
		GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi

# The cache is keyed by content but holds paths. One that another copy of the project has
# filled reports that copy's files, and loses their nolint comments once they are gone.
export GOLANGCI_LINT_CACHE=$PWD/.tools/lint-cache/$(pwd | cksum | cut -d' ' -f1)

unformatted=$(git ls-files -z --cached --others --exclude-standard '*.go' | xargs -0 gofmt -l)
[ -z "$unformatted" ] || { echo "run gofmt -w on: $unformatted"; exit 1; }

packages=()
for module; do
	(cd "$module" && go mod tidy -diff)
	packages+=("./$module/...")
done

# In one workspace, the dependencies that the modules share are analysed once.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export GOWORK=$work/go.work
go work init "${@/#/$PWD/}"
go vet -tags matrix,mutants "${packages[@]}"
"$prefix/bin/golangci-lint" run --build-tags matrix,mutants "${packages[@]}"

#!/usr/bin/env bash
# Checks the given Go modules with gofmt, go vet and the golangci-lint that LINT names.
set -euo pipefail
cd "$(dirname "$0")/.."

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
"$LINT" run --build-tags matrix,mutants "${packages[@]}"

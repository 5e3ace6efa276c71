#!/bin/sh
# Builds the benchmark, installs in .tools the peers that it is to run, and runs
# it with the given arguments (see -help). Paths are from the repository's root.
set -eu
cd "$(dirname "$0")/.."

version() { sed -n "s/^[[:space:]]*$1Version *= \"\(.*\)\"/\1/p" bench/rounds.go; }
rabbitmq=$PWD/.tools/rabbitmq-$(version rabbit)
nats=$PWD/.tools/nats-$(version nats)

brokers=rabbitmq,nats
previous=
for argument; do
	case $previous in -brokers | --brokers) brokers=$argument ;; esac
	case $argument in -brokers=* | --brokers=*) brokers=${argument#*=} ;; esac
	previous=$argument
done
case ${1-} in soak | report | -h | -help | --help) brokers= ;; esac
wanted() { case $brokers in *"$1"*) ;; *) return 1 ;; esac }

if wanted rabbitmq && [ ! -x "$rabbitmq/lib/rabbitmq/sbin/rabbitmq-server" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "RabbitMQ is installed from conda-forge with micromamba, which is not on the PATH." >&2
		echo "Install micromamba (https://mamba.readthedocs.io), or leave RabbitMQ out: -brokers peeklock,nats,nats-sync" >&2
		exit 1
	fi
	micromamba create --yes --quiet --prefix "$rabbitmq" --override-channels --channel conda-forge \
		"rabbitmq-server=$(version rabbit)" erlang=27.3.4 >&2
fi
if wanted nats && [ ! -x "$nats/nats-server" ]; then
	CGO_ENABLED=0 GOBIN=$nats go install "github.com/nats-io/nats-server/v2@v$(version nats)"
fi

CGO_ENABLED=0 go build -C bench -o ../.tools/bench .
exec .tools/bench "$@"

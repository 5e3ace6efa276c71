#!/bin/sh
# Installs in .tools the etcd that the cluster's tests run, and prints its path.
set -eu
cd "$(dirname "$0")/.."

version=$(sed -n 's/^const version = "\(.*\)"/\1/p' internal/cluster/etcdtest/etcdtest.go)
prefix=$PWD/.tools/etcd-$version

if [ ! -x "$prefix/bin/etcd" ]; then
	if ! command -v micromamba >/dev/null; then
		echo "etcd is installed from conda-forge with micromamba, which is not on the PATH." >&2
		command -v etcd && exit
		echo "Install micromamba (https://mamba.readthedocs.io), or put etcd 3.4 or later on the PATH." >&2
		exit 77
	fi
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "etcd=$version" >&2
fi
echo "$prefix/bin/etcd"

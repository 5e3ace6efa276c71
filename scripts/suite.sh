#!/usr/bin/env bash
# Runs a suite. Exit code 77 means that its toolchain is absent, which is a loud
# skip for a user and a failure in CI.
"$@"
status=$?
if ((status == 77)) && [ "${CI:-}" != true ]; then
	echo "SKIPPED: $1 needs a toolchain that is not installed" >&2
	exit 0
fi
exit $status

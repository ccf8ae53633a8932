#!/bin/sh
# Installs the Debian packages named as arguments, unless they are installed already.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt-get. Tests that need one of these packages skip if it is missing: $*"
    exit 0
fi

missing=""
for package in "$@"; do
    dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing system packages with apt-get:$missing"
[ "$(id -u)" = 0 ] && sudo="" || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null

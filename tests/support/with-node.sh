#!/bin/sh
# Run a command with the Node that .ci/install-haraka chose.
#
#   with-node.sh COMMAND [ARG...]
#
# One that it unpacked lies over /usr in a mount namespace, which takes root.
set -eu
unpacked=$(dirname "$0")/../../build/node/usr
[ -d "$unpacked" ] || exec "$@"
exec unshare --mount sh -euc '
    mount -t overlay -o "lowerdir=$0:/usr" overlay /usr
    PATH=/usr/sbin:/usr/bin exec "$@"
' "$(realpath "$unpacked")" "$@"

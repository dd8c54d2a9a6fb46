#!/bin/sh
# Installs into .tools/ the programs that tests run and that are neither in KUBE_BIN nor on PATH.
set -eu
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=${KUBE_BIN:+$KUBE_BIN:}$tools/bin:$PATH

wanted=
want() { command -v "$1" >/dev/null || wanted="$wanted $2"; }
want etcd-3.4 etcd=3.4.16
want kubectl kubernetes-client=1.34.3
want helm kubernetes-helm
want k9s k9s
want tmux tmux
want redis-server redis-server
want wget wget
want docker-compose docker-compose
# These are built for Linux only.
[ "$(uname)" != Linux ] || want kube-apiserver kubernetes-server=1.34.3
[ "$(uname)" != Linux ] || want bwrap bubblewrap
[ -n "$wanted" ] || exit 0

installer=$(command -v micromamba || command -v mamba || command -v conda || true)
verb=create
[ ! -d "$tools/conda-meta" ] || verb=install
# shellcheck disable=SC2086
if [ -z "$installer" ] || ! "$installer" $verb --yes --quiet --prefix "$tools" --override-channels -c conda-forge $wanted; then
    echo "Could not install:$wanted"
    echo "The tests that need them will be skipped. Put them on PATH or in the folder that KUBE_BIN names,"
    echo "or install micromamba and run 'make tools'."
elif [ -x "$tools/bin/etcd" ] && [ ! -e "$tools/bin/etcd-3.4" ]; then
    # The oldest release that is supported is tested under a name of its own, beside whichever `etcd` is found.
    cp "$tools/bin/etcd" "$tools/bin/etcd-3.4"
fi

#!/bin/sh
# The target of /usr/local/bin/edged: runs this release with its weights and the service's state.
release=$(dirname "$(readlink -f "$0")")
export EDGED_MODELS="${EDGED_MODELS:-$release/weights}"

if [ "$(id -u)" = 0 ]; then
    export STATE_DIRECTORY="${STATE_DIRECTORY:-/var/lib/edged}"
    # Root passes every permission check, so the doctor runs as the service's user, on its cache.
    if [ "${1:-}" = doctor ]; then
        export NUMBA_CACHE_DIR=/var/cache/edged/numba XDG_CACHE_HOME=/var/cache/edged
        exec /sbin/runuser -u edged -- "$release/bin/edged" "$@"
    fi
fi
exec "$release/bin/edged" "$@"

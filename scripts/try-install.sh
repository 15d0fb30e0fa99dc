#!/usr/bin/env bash
# Tests deploy/install.sh and the units in a fresh Debian, booted by systemd-nspawn.
#
#   sudo [PYTHON_PREFIX=DIRECTORY] scripts/try-install.sh WEIGHTS [SUITE]
#
# WEIGHTS is a directory filled by `edged models fetch`; SUITE is bookworm (the default) or trixie.
# PYTHON_PREFIX is the absolute path of a self-contained Python, for when uv cannot download one.
# It needs mmdebstrap and systemd-container, and installs the checkout as it is committed. The
# container shares this machine's network, so ports 1883 and 8080 must be free.
set -euo pipefail
readonly CONFIG=/etc/edged/edged.toml CONSOLE=https://127.0.0.1:8080 CAMERA=/api/v1/cameras/door

boot_container() {
    local weights suite=${2:-bookworm} checkout leader
    weights=$(realpath "${1:?give a directory of weights}")
    checkout=$(realpath "$(dirname "$0")/..")
    root=$(mktemp -d)
    trap '[[ -z ${container:-} ]] || { kill "$container"; wait; }; rm -rf --one-file-system "$root"' EXIT
    chmod 755 "$root"
    mmdebstrap --quiet --variant=minbase --include=systemd-sysv,dbus,ca-certificates,curl \
        "$suite" "$root"
    # With the host's network, the container needs the host's certificate authorities.
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-ca.crt"
    echo "127.0.0.1 localhost" >"$root/etc/hosts"
    mkdir "$root/src"
    git -C "$checkout" archive HEAD | tar -x -C "$root/src"
    cp -rL "$weights" "$root/weights"
    chmod -R a+rX "$root/weights"
    if [[ -n ${PYTHON_PREFIX:-} ]]; then
        mkdir -p "$root$PYTHON_PREFIX"
        cp -a "$PYTHON_PREFIX/." "$root$PYTHON_PREFIX"
        ln -s "$PYTHON_PREFIX/bin/python$(<"$checkout/.python-version")" "$root/usr/local/bin"
    fi
    systemd-nspawn --quiet --boot --directory "$root" --register=no --keep-unit --console=pipe \
        --resolv-conf=copy-host </dev/null >/dev/null &
    container=$!
    sleep 5
    leader=$(pgrep --parent $container --oldest)
    nsenter --all --target "$leader" env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin LANG=C.UTF-8 \
        PIP_CERT=/etc/host-ca.crt SSL_CERT_FILE=/etc/host-ca.crt /src/scripts/try-install.sh --inside
}

expect() {
    if "${@:2}"; then echo "PASS: $1"; return; fi
    journalctl --lines 30 --no-pager
    echo "FAIL: $1" && exit 1
}
wait_until() { for _ in {1..240}; do "$@" && return; sleep 1; done; return 1; }
install_edged() { /src/deploy/install.sh --weights /weights "$@"; }
fails() { ! "$@"; }
get_pid() { systemctl show --value -p MainPID edged; }
has_restarted() { systemctl --quiet is-active edged && [[ $(get_pid) != "$1" ]]; }
has_logged() { journalctl --unit "$1" --grep "$2" >/dev/null; }
answers_request() { edged ask door --config /etc/edged/controllers/door/controller.toml || (($? == 1)); }
has_same_files() { sha256sum --quiet --check /files.sha256; }
runs_release() { [[ $(readlink /opt/edged/current) == "$1" ]] && grep -qa "$1/" "/proc/$(get_pid)/cmdline"; }
call_console() { curl -fsSk -H "Authorization: Bearer $(</etc/edged/console-token)" "$CONSOLE$1" "${@:2}"; }
has_passed() { call_console $CAMERA/calibration | grep -q '"state":"passed"'; }

# Writes the simulated scene as the camera's source, and as the recordings of a calibration.
render_scene() {
    runuser -u edged -- /opt/edged/current/bin/python - <<'END'
from pathlib import Path
import cv2
from edged.demo import scene

def write_clip(name, subject, person, frame_count, fps):
    directory = Path("/var/lib/edged", name)
    directory.mkdir(parents=True)
    for seconds in (index / fps for index in range(frame_count)):
        frame = scene.render_frame(subject, seconds, person=person, width=640)
        cv2.imwrite(str(directory / f"{1e9 + seconds:.3f}.jpg"), frame)

write_clip("scene", "live", 2, 90, 15)
for person in (1, 2, 3):
    write_clip(f"recordings/door/live/p{person}_0", "live", person, 30, 10)
    for attack in ("print", "tablet"):
        write_clip(f"recordings/door/spoof/{attack}/p{person}_0", attack, person, 30, 10)
END
}

test_first_install() {
    expect "it installs with no camera attached" install_edged >/install.log
    cat /install.log
    expect "it prints the console's link" grep -qF "?token=$(</etc/edged/console-token)" /install.log
    expect "the console answers" call_console /api/v1/history -o /dev/null
    expect "the key is private" test "$(stat -c %U:%G:%a /etc/edged/keys/door)" = root:edged:640
    expect "the doctor reports the missing camera" fails edged doctor camera
    render_scene
    sed -i 's|^source = .*|source = "/var/lib/edged/scene"\nloop = true|' $CONFIG
    systemctl restart edged
    expect "the doctor passes with a recording" edged doctor
    expect "it answers the controller" answers_request
}

# With a mock pin, and a badge in place of the terminal.
test_door() {
    echo 0042 >>/etc/edged/controllers/door/allowed.txt
    echo GPIOZERO_PIN_FACTORY=mock >>/etc/edged/controllers/door/relay.env
    printf '[Service]\nStandardInput=data\nStandardInputText=0042\nTTYPath=\n' |
        install -D -m 644 /dev/stdin /run/systemd/system/edged-door@door.service.d/test.conf
    systemctl enable --now edged-door@door
    expect "an uncalibrated door stays locked" wait_until has_logged edged-door@door not_calibrated
    expect "the console starts a training" call_console $CAMERA/training -X POST
    expect "it passes validation inside the unit's sandbox" wait_until has_passed
    expect "the console activates the model" wait_until call_console $CAMERA/model/activate -X POST
    expect "a calibrated door opens" wait_until has_logged edged-door@door "opened: calibrated"
    systemctl stop edged-door@door
    find /etc/edged /etc/mosquitto /var/lib/edged/{models,recordings} -type f \
        -exec sha256sum {} + >/files.sha256
}

test_supervision() {
    local pid
    pid=$(get_pid)
    systemctl reload edged
    expect "it reloads" wait_until has_logged edged reloaded
    sleep 30
    expect "it feeds the watchdog" test "$(get_pid)" = "$pid"
    kill -STOP "$pid"
    expect "the watchdog restarts it when it hangs" wait_until has_restarted "$pid"
    mv /opt/edged/current/weights /opt/edged/moved
    expect "it does not start without its weights" fails systemctl restart edged
    mv /opt/edged/moved /opt/edged/current/weights
    expect "it starts by itself once they are back" wait_until has_restarted 0
    systemd-analyze security edged | tail -n 1
}

test_upgrades() {
    local old_release pid
    old_release=$(readlink /opt/edged/current) pid=$(get_pid)
    cp -r /src/edged /original
    echo "raise SystemExit(1)" >/src/edged/face/analyzer.py
    expect "an upgrade that cannot load its models fails" fails install_edged
    expect "the service was not restarted" test "$(get_pid)" = "$pid"
    cp -r /original/. /src/edged
    echo "raise SystemExit(1)" >/src/edged/daemon.py
    expect "an upgrade that does not start fails" fails install_edged
    expect "the old release runs again" runs_release "$old_release"
    expect "and answers" answers_request
    cp -r /original/. /src/edged
    expect "a good upgrade needs no download of weights" /src/deploy/install.sh
    expect "a new release runs" \
        runs_release "$(find /opt/edged/releases/* -maxdepth 0 ! -path "$old_release")"
    expect "and answers" answers_request
    expect "the config, secrets, models and recordings are unchanged" has_same_files
    du -sh /opt/edged/releases/*
}

test_removal() {
    /src/deploy/install.sh --uninstall
    expect "nothing runs" fails pgrep --euid edged
    expect "the program is gone" test ! -e /opt/edged -a ! -L /usr/local/bin/edged
    expect "the config, secrets, models and recordings stay" has_same_files
    /src/deploy/install.sh --purge
    expect "a purge leaves no file" test -z "$(find /etc /var/lib /var/cache -name 'edged*')"
    expect "and no user" fails getent passwd edged
}

if [[ ${1:-} == --inside && -e /etc/host-ca.crt ]]; then
    test_first_install
    test_door
    test_supervision
    test_upgrades
    test_removal
else
    boot_container "$@"
fi

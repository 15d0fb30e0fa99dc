#!/usr/bin/env bash
# Installs, upgrades or removes the edged service. docs/install.md says what goes where.
#
# Each run builds a release of its own beside the running one, and switches only once the new one
# has loaded the site's config and models. If anything fails, the old release is put back.
set -euo pipefail
umask 022

readonly BASE=/opt/edged SETTINGS=/etc/edged STATE=/var/lib/edged CACHE=/var/cache/edged
readonly CONFIG=$SETTINGS/edged.toml UNITS=/etc/systemd/system
readonly UNIT=$UNITS/edged.service DOOR_UNIT=$UNITS/edged-door@.service
readonly COMMAND=/usr/local/bin/edged SYSTEM_PATH=/usr/local/bin:/usr/bin:/bin
readonly BROKER_SETTINGS=/etc/mosquitto/conf.d/edged.conf
caller_directory=$PWD
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PYTHON_VERSION=$(<"$checkout/.python-version")

action=install sources=() broker='' weights='' python=''
uv='' release='' previous='' switched='' new_config='' new_broker=''

print_usage() {
    cat <<'END'
Usage: sudo deploy/install.sh [OPTION]...
Install edged as a service, or upgrade it to this checkout.

  --source SOURCE       A camera, as SOURCE or NAME=SOURCE, for a new config; may be repeated.
                        By default every camera module and USB camera that is attached.
  --broker URL          An existing broker, for a new config. By default Mosquitto is installed
                        here, with users and an ACL.
  --weights DIR|URL     Take the third-party weights from here instead of their publishers.
  --python PROGRAM      Use this Python, 3.14 or later, instead of finding or downloading one.
  --uninstall           Remove the service. The config, keys, models and recordings stay.
  --purge               Remove the service, /etc/edged, /var/lib/edged and the user.
END
}

abort() { echo "install.sh: $*" >&2 && exit 2; }
print_step() { echo "==> $*"; }

parse_options() {
    while (($#)); do
        case $1 in
            --source | --broker | --weights | --python)
                [[ -n ${2:-} ]] || abort "$1 needs a value"
                if [[ $1 == --source ]]; then sources+=("$2"); else printf -v "${1#--}" %s "$2"; fi
                shift
                ;;
            --uninstall | --purge) action=${1#--} ;;
            -h | --help) print_usage && exit ;;
            *) abort "unknown option ${1%%=*}; see --help" ;;
        esac
        shift
    done
    # Paths become absolute, since the working directory changes to one the service's user can read.
    if [[ -n $weights && $weights != *://* ]]; then
        [[ -d $weights ]] || abort "$weights is not a directory"
        weights=$(realpath "$weights")
    fi
    [[ $python != */* || $python == /* ]] || python=$PWD/$python
}

check_system() {
    # Not uname: 32-bit Raspberry Pi OS runs on a 64-bit kernel.
    [[ $(getconf LONG_BIT) == 64 ]] ||
        abort "this system is 32-bit, and Numba and onnxruntime need a 64-bit one." \
            "On a Raspberry Pi 3, 4 or 5, flash Raspberry Pi OS (64-bit)."
    ((EUID == 0)) || abort "run this with sudo"
    command -v apt-get >/dev/null || abort "this needs Debian, Raspberry Pi OS, Ubuntu or JetPack"
    command -v systemctl >/dev/null || abort "this needs systemd"
}

is_pi() { grep -qas "Raspberry Pi" /proc/device-tree/model; }
is_jetson() { [[ -e /etc/nv_tegra_release ]]; }
is_booted() { [[ -d /run/systemd/system ]]; }

require_packages() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) != installed ]] || return 0
    print_step "Installing $*"
    apt-get update -qq || echo "Some package lists are out of date; continuing with the cached ones."
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

install_packages() {
    require_packages ca-certificates procps python3 python3-venv
    if is_jetson; then
        require_packages gstreamer1.0-tools nvidia-l4t-gstreamer
    elif is_pi && [[ -e /etc/rpi-issue ]]; then
        require_packages python3-picamera2
    fi
    [[ -e $CONFIG || -n $broker ]] || require_packages mosquitto
}

# JetPack 4, the last release for the Jetson Nano, has glibc 2.27 and Python 3.6.
has_old_glibc() { dpkg --compare-versions "$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)" lt 2.28; }

install_uv() {
    local host_python=/usr/bin/python3
    if has_old_glibc; then
        require_packages python3.8 python3.8-venv
        host_python=/usr/bin/python3.8
    fi
    uv=$(PATH=$SYSTEM_PATH PYTHON=$host_python "$checkout/deploy/find-uv.sh" "$release/bootstrap")
}

# The service cannot see home directories, so uv must not select an interpreter from one.
run_uv() {
    PATH=$SYSTEM_PATH UV_PYTHON_INSTALL_DIR=$BASE/python UV_CACHE_DIR=$release/bootstrap/cache \
        UV_NO_CONFIG=1 "$uv" --quiet "$@"
}

create_user() {
    local group
    for group in edged gpio render video; do
        getent group $group >/dev/null || groupadd --system $group
    done
    getent passwd edged >/dev/null ||
        useradd --system --gid edged --home-dir $STATE --shell /usr/sbin/nologin edged
    usermod --append --groups video edged
    if is_jetson; then usermod --append --groups render edged; fi
    install -d -o edged -g edged -m 750 $STATE $CACHE
}

install_libraries() {
    local constraints=(--constraints "$checkout/constraints.txt")
    local pip_install=(
        pip install --python "$release" --only-binary :all: --compile-bytecode "${constraints[@]}"
    )
    run_uv build --python "$release" --wheel --out-dir "$release/bootstrap/dist" "$checkout"
    if has_old_glibc; then
        run_uv "${pip_install[@]}" --python-platform aarch64-manylinux_2_28 av
        "$release/bin/python" "$checkout/deploy/retarget_av.py" "$release"/lib/*/site-packages/av.libs
        pip_install+=(--overrides "$checkout/deploy/nano-overrides.txt")
    fi
    run_uv "${pip_install[@]}" "$(echo "$release"/bootstrap/dist/*.whl)[relay]"
}

build_release() {
    print_step "Installing Python $PYTHON_VERSION, edged and its libraries in $release"
    install_uv
    run_uv venv --allow-existing --no-project --python "${python:-$PYTHON_VERSION}" "$release"
    install_libraries
    cp -r --no-preserve=mode "$checkout/systemd" "$release/systemd"
    install -D -m 644 -t "$release/examples" "$checkout"/deploy/{door_relay,frigate_door}.py
    install -m 755 "$checkout/deploy/launcher.sh" "$release/edged"

    print_step "Fetching the third-party weights"
    [[ ! -d $previous/weights || -z $previous ]] || cp -r "$previous/weights" "$release/weights"
    # verify_release fails if the config requires a file that is missing.
    HF_HUB_CACHE=$release/bootstrap/hub "$release/bin/edged" models fetch ${weights:+--from "$weights"} >/dev/null ||
        echo "Some weights are missing. To retry later, run: sudo edged models fetch" >&2
    rm -r "$release/bootstrap"
}

has_generated_broker() { grep -qs '^# Written by .edged init' $BROKER_SETTINGS; }

write_settings() {
    print_step "Writing the config, keys and broker settings"
    local options=("${sources[@]/#/--source=}" ${broker:+"--broker=$broker"})
    if [[ -e $CONFIG ]]; then
        ((${#options[@]} == 0)) ||
            echo "$CONFIG exists, so --source and --broker are ignored; use sudo edged init."
        options=(--no-scan)
        cp -p $CONFIG "$release/previous.toml"
    else
        new_config=yes
    fi
    has_generated_broker || new_broker=yes
    (cd "$caller_directory" && "$release/edged" init "${options[@]}" >/dev/null)
    has_generated_broker || new_broker=''
}

# A new listener needs a restart; a reload suffices for users and the ACL.
apply_broker_settings() {
    if has_generated_broker && is_booted; then
        if [[ -n $new_broker ]]; then systemctl restart mosquitto; else systemctl reload-or-restart mosquitto; fi
    fi
}

remove_broker_settings() {
    has_generated_broker || return 0
    rm -f $BROKER_SETTINGS /etc/mosquitto/edged.{acl,passwd}
    if is_booted; then systemctl try-restart mosquitto; fi
}

# As the service's user and into its cache, so that the service is ready at once.
verify_release() {
    print_step "Loading the models and compiling the kernels; on a small board this takes minutes"
    "$release/edged" doctor --config $CONFIG model key
}

activate_release() {
    ln -sfn "$1" $BASE/current.new
    mv -T $BASE/current.new $BASE/current
    remove_drop_ins
    install -m 644 "$1/systemd/edged.service" $UNIT
    [[ ! -e $1/systemd/edged-door@.service ]] || install -m 644 "$1/systemd/edged-door@.service" $DOOR_UNIT
    if (($(systemctl --version | awk 'NR == 1 { print $2 + 0 }') >= 247)); then
        install -D -m 644 -t $UNIT.d "$1/systemd/edged.service.d/hardening.conf"
    fi
    if is_jetson; then install -D -m 644 -t $UNIT.d "$1/systemd/jetson.conf"; fi
    ln -sfn $BASE/current/edged $COMMAND
    systemctl enable --quiet edged
    if is_booted; then systemctl daemon-reload; fi
}

remove_drop_ins() { rm -f $UNIT.d/hardening.conf $UNIT.d/jetson.conf; }

start_service() {
    print_step "Starting the service"
    local pid
    if systemctl restart edged && pid=$(systemctl show --value -p MainPID edged) && sleep 5 &&
        [[ $pid != 0 && $(systemctl show --value -p MainPID edged) == "$pid" ]]; then
        return
    fi
    journalctl --unit edged --lines 15 --no-pager --output cat >&2
    return 1
}

remove_service() {
    if [[ -e $UNIT ]]; then
        if is_booted; then systemctl stop edged 'edged-door@*'; fi
        systemctl disable --quiet edged
    fi
    remove_drop_ins
    rm -f $UNIT $DOOR_UNIT $UNITS/*.wants/edged-door@*.service $COMMAND $BASE/current
    [[ ! -d $UNIT.d ]] || rmdir --ignore-fail-on-non-empty $UNIT.d
    if is_booted; then systemctl daemon-reload; fi
}

roll_back() {
    # The terminal may be gone, so nothing is printed until the work is done.
    trap '' HUP INT TERM PIPE
    set +e
    [[ -z $new_config ]] || rm -f $CONFIG
    [[ ! -e $release/previous.toml ]] || cp "$release/previous.toml" $CONFIG
    local outcome="nothing was changed in the service"
    if [[ -n $switched && -n $previous ]]; then
        activate_release "$previous"
        outcome="the earlier release is back"
        if is_booted && ! systemctl restart edged; then outcome+=", but does not start either"; fi
    elif [[ -n $switched ]]; then
        remove_service
    fi
    [[ -n $previous ]] || outcome="edged is not installed"
    [[ -z $new_broker ]] || remove_broker_settings
    rm -rf "$release"
    echo "install.sh: failed; $outcome" >&2
}

# The release before this one stays, since a command may still be running from it.
remove_old_releases() {
    local old
    for old in "$BASE"/releases/*; do
        [[ $old == "$release" || $old == "$previous" ]] || rm -rf "$old"
    done
    runuser -u edged -- find $CACHE/numba -mindepth 1 -maxdepth 1 ! -newer "$release/pyvenv.cfg" \
        -exec rm -rf {} + || true
}

print_summary() {
    local state="is running"
    is_booted || state="starts at the next boot"
    cat <<END

edged $("$release/edged" --version | awk '{ print $NF }') $state. Its settings are in $CONFIG.
If something does not work, run: sudo edged doctor

END
    "$release/edged" init --link || true
}

install_or_upgrade() {
    [[ ! -d $BASE/current ]] || previous=$(readlink -f $BASE/current)
    export PIP_NO_CACHE_DIR=1
    mkdir -p $BASE/releases
    release=$(mktemp -d "$BASE/releases/$(date +%Y%m%d)-XXXX")
    chmod 755 "$release"
    export EDGED_MODELS=$release/weights
    trap roll_back EXIT
    install_packages
    create_user
    build_release
    write_settings
    verify_release
    sync -f "$release"
    apply_broker_settings
    switched=yes
    activate_release "$release"
    if is_booted; then start_service; fi
    trap - EXIT
    rm -f "$release/previous.toml"
    if is_booted; then systemctl try-restart 'edged-door@*'; fi
    remove_old_releases
    print_summary
}

uninstall() {
    remove_service
    rm -rf $BASE/releases $BASE/python $CACHE
    [[ ! -d $BASE ]] || rmdir --ignore-fail-on-non-empty $BASE # The checkout may be there.
    if [[ $action == uninstall ]]; then
        echo "edged is removed. $SETTINGS and $STATE are kept; --purge removes them too."
        return
    fi
    remove_broker_settings
    rm -rf $SETTINGS $STATE $UNIT.d
    if getent passwd edged >/dev/null; then userdel edged; fi
    if getent group edged >/dev/null; then groupdel edged; fi
    echo "edged is removed, with its config, keys, models and history."
}

main() {
    parse_options "$@"
    check_system
    cd /
    exec 9>/run/edged-install.lock
    flock --nonblock 9 || abort "another install.sh is running"
    if [[ $action == install ]]; then install_or_upgrade; else uninstall; fi
}

main "$@"

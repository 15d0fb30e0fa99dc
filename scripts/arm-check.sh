#!/usr/bin/env bash
# Runs the working tree on an emulated Cortex-A53, with the aarch64 wheels of constraints.txt.
# It checks correctness on Arm, and says nothing about speed.
#
#   scripts/arm-check.sh [kernels [PYTEST-OPTION...] | verdicts [FILE...]]
#
# kernels:  the tests of edged/descriptors, and which of their loops compile to NEON
# verdicts: `edged check` on the demo scene and any FILE, which must agree with this machine's
#
# It needs Debian, micromamba, FFmpeg and the dev extra. The Arm system is kept in $ARM (build/arm).
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
arm=$(realpath -m "${ARM:-$checkout/build/arm}")
python=${VENV:-$checkout/.venv}/bin/python
export ORT_DISABLE_TELEMETRY=1

sysroot=$arm/root/aarch64-conda-linux-gnu/sysroot

build_arm_system() {
    echo "==> Building an aarch64 system in $arm"
    rm -rf "$arm/qemu" "$arm/root" "$arm/site"
    mkdir -p "$arm/qemu"
    (cd "$arm/qemu" && apt-get download -qq qemu-user-static && dpkg -x ./*.deb .)
    CONDA_OVERRIDE_GLIBC=2.34 micromamba create --yes --quiet --no-pyc --prefix "$arm/root" \
        --platform linux-aarch64 --channel conda-forge \
        "python=$(<"$checkout/.python-version")" libstdcxx sysroot_linux-aarch64=2.34
    "$python" -m uv pip install --quiet --target "$arm/site" --only-binary :all: \
        --python-platform aarch64-manylinux_2_34 --constraints "$checkout/constraints.txt" \
        --requirements "$checkout/pyproject.toml" hypothesis pytest pytest-timeout scikit-image
    # As on a Nano, so that the verdicts on a video exercise the retargeted libraries.
    "$python" "$checkout/deploy/retarget_av.py" "$arm/site/av.libs"
    # onnxruntime and LLVM detect the CPU from this file, and qemu would show them the host's.
    mkdir -p "$sysroot/proc"
    for ((core = 0; core < $(nproc --all); core++)); do
        printf '%s\t: %s\n' processor $core Features "fp asimd evtstrm crc32 cpuid" \
            "CPU implementer" 0x41 "CPU architecture" 8 "CPU variant" 0x0 "CPU part" 0xd03 \
            "CPU revision" 4
        echo
    done >"$sysroot/proc/cpuinfo"
    touch "$arm/ready"
}

run_on_arm() {
    env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE PYTHONPATH="$checkout:$arm/site" \
        NUMBA_CACHE_DIR="$arm/numba" "$arm/qemu/usr/bin/qemu-aarch64-static" -cpu cortex-a53 \
        -L "$sysroot" -E LD_LIBRARY_PATH="$arm/root/lib" "$arm/root/bin/python3" "$@"
}

check_kernels() {
    echo "==> The kernel tests, and their loops"
    (cd "$checkout" && run_on_arm scripts/neon.py -q -p no:cacheprovider --timeout=0 tests/descriptors "$@")
}

# Exit status 1 only means that a verdict is not `live`.
ignore_status_1() { "$@" || (($? == 1)); }

compare_verdicts() {
    echo "==> edged check here and on Arm"
    PYTHONPATH=$checkout "$python" - "$arm/scene" <<'END'
import pathlib, sys, cv2
from edged.demo import scene
for subject in ("empty", "live", "tablet"):
    directory = pathlib.Path(sys.argv[1], subject)
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(20):
        cv2.imwrite(str(directory / f"{index}.png"), scene.render_frame(subject, index / 30))
END
    ffmpeg -v error -y -framerate 30 -i "$arm/scene/live/%d.png" -crf 18 "$arm/scene/live.mp4"
    local command=(-m edged check --json "$arm"/scene/* "$arm"/scene/*/0.png "$@")
    PYTHONPATH=$checkout ignore_status_1 "$python" "${command[@]}" >"$arm/here.json"
    ignore_status_1 run_on_arm "${command[@]}" >"$arm/arm.json"
    "$python" - "$arm/here.json" "$arm/arm.json" <<'END'
import json, sys
here, arm = ([json.loads(line) for line in open(name)] for name in sys.argv[1:])
mismatch_count, max_difference = 0, 0.0
for ours, theirs in zip(here, arm, strict=True):
    same = all(ours[key] == theirs[key] for key in ("verdict", "reason"))
    mismatch_count += not same
    max_difference = max(max_difference, abs((ours["score"] or 0) - (theirs["score"] or 0)))
    print("same   " if same else "DIFFERS", *(f"{v['reason']:11}" for v in (ours, theirs)), ours["file"])
print(f"{len(here) - mismatch_count} of {len(here)} verdicts agree; scores differ by at most {max_difference:.4f}")
sys.exit(bool(mismatch_count) or not here)
END
}

[[ ${1:-kernels} =~ ^(kernels|verdicts)$ ]] || { echo "give kernels or verdicts" >&2 && exit 2; }
[[ $arm/ready -nt $checkout/constraints.txt ]] || build_arm_system
[[ ${1:-} == verdicts ]] || check_kernels "${@:2}"
[[ ${1:-} == kernels ]] || compare_verdicts "${@:2}"

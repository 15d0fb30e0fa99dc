#!/bin/sh
# Prints the path of uv. If none is on PATH, installs one into DIRECTORY with pip.
#
#   [PYTHON=python3] deploy/find-uv.sh DIRECTORY
#
# PYTHON only hosts pip: any version from 3.8 works, and uv then supplies edged's own interpreter.
set -eu
uv --version >/dev/null 2>&1 && command -v uv && exit

mkdir -p "$1"
directory=$(cd "$1" && pwd)
if [ ! -x "$directory/bin/uv" ]; then
    # In the checkout, pyenv's python3 fails unless pyenv has the version in .python-version.
    cd /
    "${PYTHON:-python3}" -m venv "$directory" >&2
    # The pip 9 of Ubuntu 18.04 predates uv's wheel tags.
    for package in "pip>=20.3" "uv>=0.14"; do
        "$directory/bin/python" -m pip install --quiet --disable-pip-version-check "$package" >&2
    done
fi
echo "$directory/bin/uv"

#!/usr/bin/env bash
# venv.sh FOLDER REQUIREMENTS...: gives the Python environment in FOLDER the listed packages that it lacks.
set -euo pipefail

folder=$1
shift
pip=("$folder/bin/python" -m pip --quiet --disable-pip-version-check)
install=("${pip[@]}" install "${@/#/--requirement=}")

"${install[@]}" --no-index &>/dev/null && exit
echo "To be installed with pip, into $folder: $(grep -ho '^[a-z][^;]*' "$@" | xargs)" >&2
"${pip[@]}" --version &>/dev/null || "${PYTHON:-python3}" -m venv --clear "$folder"
"${install[@]}"

#!/usr/bin/env bash
# venv.sh FOLDER REQUIREMENTS: gives the Python environment in FOLDER the listed packages that it lacks.
set -euo pipefail

folder=$1 requirements=$2
install=("$folder/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements")

"${install[@]}" --no-index &>/dev/null && exit
echo "To be installed with pip, into $folder: $(grep '^[a-zA-Z]' "$requirements" | xargs)" >&2
"$folder/bin/python" -m pip --version &>/dev/null || "${PYTHON:-python3}" -m venv --clear "$folder"
"${install[@]}" --no-compile

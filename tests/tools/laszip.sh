#!/usr/bin/env bash
# Gets LASzip, which reads and writes LAZ: the distribution's package, or else conda-forge's.
#
#   laszip.sh PREFIX     where conda-forge's goes
set -euo pipefail

prefix=$1
for place in "$prefix" "${CONDA_PREFIX:-/usr}" /usr/local /usr; do
    [[ -e $place/include/laszip/laszip_api.h ]] && exit
done
if [[ $(apt-cache search --names-only '^liblaszip-dev$' 2>/dev/null) ]]; then
    exec "$(dirname "$0")/packages.sh" install laszip
fi
if ! conda=$(type -P micromamba || type -P conda); then
    echo "Not found: LASzip, for LAZ files. Install it, or micromamba or conda to fetch it." >&2
    exit 1
fi
echo "Installing LASzip from conda-forge into $prefix" >&2
# It needs only the system's C++ library, and a second one would clash with GDAL's.
"$conda" create --yes --quiet --prefix "$(realpath -m "$prefix")" --override-channels --channel conda-forge \
    --no-deps laszip=3.4.3 >/dev/null

#!/usr/bin/env bash
# pack.sh FILE LEVEL ARCHIVE: compresses a file, and reports the size as a metric.
set -euo pipefail

gzip "-$2" <"$1" >"$3"
echo "{\"bytes\": $(wc -c <"$3")}" >"$MSAFLOW_METRICS"

#!/usr/bin/env bash
# run.sh MSAFLOW WORKDIR [SITE]: plans and runs the demo, and shows what came out. `make demo` calls it.
set -euo pipefail

msaflow=$1
here=$(dirname "$0")
export MSAFLOW_SITE=${3:-$here/site.yaml} MSAFLOW_WORKDIR=$2

show() {
    printf '\n$ %s %s\n' "$msaflow" "$*"
    "$msaflow" "$@"
}

printf '\n$ export MSAFLOW_SITE=%q MSAFLOW_WORKDIR=%q\n' "$MSAFLOW_SITE" "$MSAFLOW_WORKDIR"
show plan "$here/workflow.yaml"
show run "$here/workflow.yaml"
for stage in objects search classify; do
    show results "$stage"
done

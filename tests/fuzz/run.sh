#!/usr/bin/env bash
# Runs fuzz targets, one after the other. `make fuzz` calls it.
#
#   run.sh FOLDER SECONDS TARGET...
#
# FOLDER holds the programs in tests/. Each goes on from its inputs in corpus/, and leaves what breaks it in
# findings/: give such a file to the program to see the fault again.
set -uo pipefail

folder=$(realpath "$1") seconds=$2 status=0
scratch=$(mktemp -d -p /dev/shm) # in memory, as each input becomes a file
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder/findings"
cd "$scratch" || exit

# With GLib's own allocator, AddressSanitizer would miss faults in small blocks.
export G_SLICE=always-malloc G_DEBUG=fatal-warnings OMP_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1
for target in "${@:3}"; do
    log=$folder/$target.log
    if "$folder/tests/fuzz_$target" -max_total_time="$seconds" -timeout=25 -max_len=4096 \
        -artifact_prefix="$folder/findings/$target-" "$folder/corpus/$target" &>"$log"; then
        echo "$target: nothing found. $(tail -n 1 "$log")"
    else
        grep -v '^#[0-9]' "$log" | tail -n 60
        status=1
    fi
done
exit "$status"

# Your own commands: which compression level packs a file best?
#
#   msaflow run workflow.yaml
#   msaflow results pack
#
# Run it again and nothing is repeated. Add a level, or edit pack.sh, and only what that changes is run.
name: commands
params:
  lines: 100000                      # try --set lines=1000
stages:
  numbers:
    run: seq "$lines" > "$text"      # names under in, out, with and sweep are environment variables
    with: {lines: $params.lines}
    out: {text: numbers.txt}
  pack:
    run: bash pack.sh "$text" "$level" "$archive"
    in: {text: $numbers.text}        # this reference makes pack wait for numbers
    out: {archive: numbers.gz}
    sweep:
      level: [1, 3, 6, 9]            # one task for each
    best: {min: bytes}               # a metric that pack.sh reports
  verify:
    run: gzip --decompress --stdout "$archive" | cmp - "$text"
    in: {archive: $pack.best.archive, text: $numbers.text}

# Sourced by each experiment's `run`, which sets `experiment` to its name first.
# A case's run folder is kept under target/experiments/, and a case goes on from where it stopped.
# RUNAHEAD names another binary, and ONLY a pattern for the cases to run.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
folders=$root/target/experiments/$experiment
if [[ -z ${RUNAHEAD:-} ]]; then
    cargo build --quiet --release --manifest-path "$root/crates/cli/Cargo.toml"
    RUNAHEAD=$root/target/release/runahead
fi

# measure CASE ARGUMENTS...: one replay. A false accept is a figure like any other, not an error.
measure() {
    local out=$folders/$1
    [[ $1 == ${ONLY:-*} && ! -e $out/summary.json ]] || return 0
    echo "$experiment: $1" >&2
    shift
    "$RUNAHEAD" replay "$@" --resume --out "$out" || [[ -e $out/summary.json ]]
}

tabulate() {
    "$root/experiments/tabulate" "$folders" >"$root/results/$experiment.csv"
}

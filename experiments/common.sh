# The scripts that measure without `runahead experiment` share this set-up.
# Each sets `experiment` to its name first. RUNAHEAD names another binary, and RUNAHEAD_RUNS another
# place for the run folders.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
runs=${RUNAHEAD_RUNS:-$root/target/experiments}
folders=$runs/$experiment
if [[ -z ${RUNAHEAD:-} ]]; then
    cargo build --quiet --release --manifest-path "$root/crates/cli/Cargo.toml"
    RUNAHEAD=$root/target/release/runahead
fi

# Runs a command that prints CSV, and stores that with its origin as results/$experiment.csv.
record() {
    "$root/scripts/record-results" "$experiment" "$@"
}

# For the scripts that measure live runs, which `runahead experiment` does not drive.
# Each sets `experiment` to its name first. RUNAHEAD names another binary.
set -euo pipefail
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
folders=$root/target/experiments/$experiment
if [[ -z ${RUNAHEAD:-} ]]; then
    cargo build --quiet --release --manifest-path "$root/crates/cli/Cargo.toml"
    RUNAHEAD=$root/target/release/runahead
fi

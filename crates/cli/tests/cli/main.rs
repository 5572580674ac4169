//! The `runahead` binary, driven from outside with real files and processes.

mod audit;
mod containment;
mod doctor;
mod folder;
mod hazards;
mod inputs;
mod interruption;
mod policy;
mod rootfs;
mod support;
mod worker;

//! The `runahead` binary, driven from outside with real files and processes.

mod audit;
mod compare;
mod containment;
mod demo;
mod doctor;
mod drafting;
mod folder;
mod hazards;
mod inputs;
mod interruption;
mod macros;
mod memory;
mod outside;
mod policy;
mod rootfs;
mod support;
mod worker;

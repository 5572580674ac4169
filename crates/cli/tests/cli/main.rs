//! The `runahead` binary, driven from outside with real files and processes.

mod audit;
mod compare;
mod containment;
mod convert;
mod demo;
mod doctor;
mod drafting;
mod experiment;
mod folder;
mod guides;
mod hazards;
mod headroom;
mod inputs;
mod interruption;
mod live;
mod macros;
mod memory;
mod outside;
mod policy;
mod report;
mod rootfs;
mod service;
mod shards;
mod support;
mod tools;
mod worker;

//! Replaces the `linux` module on other systems, where no supervisor can run.

pub(crate) const RESOURCES: [rustix::process::Resource; 0] = [];

pub(crate) fn supervise() {}

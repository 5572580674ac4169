//! Defines the interface through which a driver gets fresh environments.

use std::sync::Arc;
use std::time::Duration;

use runahead_engine::{Settings, Splitter};
use runahead_runtime::{Environment, Failure, Inspect, Mailbox};
use runahead_trajectory::{Trajectory, Turn};
use serde_json::Value;

/// Makes a fresh environment for each arm of each trajectory.
pub trait Provider {
    fn open(&mut self, run: &Trajectory, mailbox: Mailbox) -> Result<Box<dyn Instance>, Failure>;

    /// Changes the engine's settings that depend on the kind of environment.
    fn adapt(&self, _settings: &mut Settings) {}

    /// Returns whether calls really run. If not, nothing is audited and speedups are estimates.
    fn is_real(&self) -> bool {
        true
    }
}

/// An environment that the audit can read, and by which a replay can pace itself.
pub trait Instance: Environment + Inspect {
    /// Returns the means to serve a call in parts, if there are any.
    fn splitter(&self) -> Option<Arc<dyn Splitter>> {
        None
    }

    /// Returns whether work goes on that will send no report, such as a background process.
    fn has_background_work(&mut self) -> Result<bool, Failure> {
        Ok(false)
    }

    /// Returns how much real time the next step should wait, where a model's latency would give it.
    fn rest_needed(&self) -> Duration {
        Duration::ZERO
    }

    /// Returns the reward of the final state, which `turns` have led to, if the environment can
    /// score this task. Nothing may run afterwards.
    fn score(&mut self, _criteria: &Value, _turns: &[Turn]) -> Result<Option<f64>, Failure> {
        Ok(None)
    }
}

//! Why a speculation is not served.

/// The rejection of a speculation. It is an ordinary outcome and not an error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Miss {
    pub reason: Reason,
    pub evidence: String,
    /// A fresh fork would miss in the same way.
    pub is_lasting: bool,
}

impl Miss {
    /// Makes a miss that another try may avoid.
    pub fn passing(reason: Reason, evidence: impl Into<String>) -> Self {
        Self { reason, evidence: evidence.into(), is_lasting: false }
    }

    /// Makes a miss that another try would meet again.
    pub fn lasting(reason: Reason, evidence: impl Into<String>) -> Self {
        Self { is_lasting: true, ..Self::passing(reason, evidence) }
    }
}

/// The kind of a miss. The audit log has these names in snake case, and docs/sandbox.md explains them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    NotSpeculated,
    Unused,
    Overtaken,
    LookaheadVoid,
    ParentRejected,
    Preempted,
    TooOld,
    TooLate,
    Policy,
    Barrier,
    Gate,
    Caller,
    McpError,
    WorkerError,
    /// An environment that tracks dependencies has reasons of its own, such as `stale_content`.
    Environment(&'static str),
}

impl Reason {
    pub fn name(self) -> &'static str {
        if let Self::Environment(name) = self { name } else { self.into() }
    }
}

//! Names the ways in which a run can end.

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Finished,
    Blocked,
    IterationLimit,
    TokenBudget,
    ToolErrors,
    InferenceError,
    InferenceTimeout,
    ToolTimeout,
    ContextExceeded,
    LoopDetected,
    Refused,
    Aborted,
}

/// A run's ending consists of its status, and of the model's last message or the cause.
pub(crate) type End = (Status, String);

impl Status {
    pub(crate) fn of(error: &runahead_models::Error) -> End {
        use runahead_models::Error;
        let status = match error {
            Error::ContextExceeded(_) => Self::ContextExceeded,
            Error::TimedOut(_) => Self::InferenceTimeout,
            Error::RateLimited { .. } | Error::Failed(_) => Self::InferenceError,
        };
        (status, error.to_string())
    }
}

//! How a run can end.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

/// A status, and the model's last words or the cause.
pub(crate) type End = (Status, String);

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Blocked => "blocked",
            Self::IterationLimit => "iteration_limit",
            Self::TokenBudget => "token_budget",
            Self::ToolErrors => "tool_errors",
            Self::InferenceError => "inference_error",
            Self::InferenceTimeout => "inference_timeout",
            Self::ToolTimeout => "tool_timeout",
            Self::ContextExceeded => "context_exceeded",
            Self::LoopDetected => "loop_detected",
            Self::Refused => "refused",
            Self::Aborted => "aborted",
        }
    }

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

//! Whether a reply is whole, whichever API named its finish reason.

use backtrail_domain::Reply;

/// The reason that stands for a refusal, also in APIs that report one as content.
pub(crate) const REFUSAL: &str = "refusal";

/// How far a model got with its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    Whole,
    /// The provider took a break, and goes on when it is sent the reply back.
    Paused,
    /// It reached the limit on output.
    Cut,
    /// It filled what was left of the model's context window.
    OutOfContext,
    /// The model declined, or a filter stopped it.
    Refused,
    /// The server gave up midway, by a fault of its own.
    Interrupted,
}

impl Finish {
    pub fn of(reply: &Reply) -> Self {
        Self::named(reply.finish_reason.as_deref().unwrap_or_default())
    }

    pub fn named(reason: &str) -> Self {
        match reason.to_ascii_lowercase().as_str() {
            "pause_turn" => Self::Paused,
            "length" | "max_tokens" | "max_output_tokens" => Self::Cut,
            "model_context_window_exceeded" | "model_length" => Self::OutOfContext,
            REFUSAL | "content_filter" | "content_filtered" | "safety" => Self::Refused,
            "error" | "abort" | "insufficient_system_resource" | "incomplete" => Self::Interrupted,
            _ => Self::Whole,
        }
    }
}

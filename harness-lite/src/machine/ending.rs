//! How a run stops.

use backtrail_domain::{Outcome, Part, Reply, text};
use backtrail_providers::Finish;
use serde::{Deserialize, Serialize};
use strum::Display;

/// How much of a refusal or of a verifier's complaint an ending quotes.
pub(super) const EXCERPT_LENGTH: usize = 300;

/// How a run stopped, for good or for now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ending {
    pub outcome: Outcome,
    pub stop_reason: Option<String>,
    pub answer: Option<String>,
    /// Why there is no answer.
    pub message: Option<String>,
}

impl Ending {
    /// An ending without an answer.
    pub fn stopped(outcome: Outcome, stop_reason: &str, message: impl Into<String>) -> Self {
        Self {
            outcome,
            stop_reason: Some(stop_reason.to_owned()),
            answer: None,
            message: Some(message.into()),
        }
    }

    pub(super) fn answered(answer: String) -> Self {
        Self {
            outcome: Outcome::Ok,
            stop_reason: None,
            answer: Some(answer),
            message: None,
        }
    }

    /// Whether the process died. Such an ending is written later, by the one that resumes the run.
    pub(crate) fn is_crash(&self) -> bool {
        self.outcome == Outcome::Incomplete
    }
}

/// The harness's own values of [`Ending::stop_reason`].
#[derive(Clone, Copy, Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum StopReason {
    /// The model answered right after a person had denied one of its calls.
    Denied,
    Approval,
    EffectInDoubt,
    Crashed,
    TurnCap,
    TokenCap,
    TimeCap,
    ModelError,
    Refusal,
    OutputCap,
    BadToolCalls,
    Stalled,
    VerificationFailed,
}

impl StopReason {
    pub(crate) fn ending(self, message: impl Into<String>) -> Ending {
        Ending::stopped(self.outcome(), &self.to_string(), message)
    }

    fn outcome(self) -> Outcome {
        match self {
            Self::Denied => Outcome::Ok,
            Self::Approval => Outcome::Waiting,
            Self::EffectInDoubt => Outcome::Uncertain,
            Self::Crashed => Outcome::Incomplete,
            Self::TurnCap => Outcome::TurnCap,
            Self::TokenCap
            | Self::TimeCap
            | Self::ModelError
            | Self::Refusal
            | Self::OutputCap
            | Self::BadToolCalls
            | Self::Stalled
            | Self::VerificationFailed => Outcome::Error,
        }
    }
}

/// The ending for a reply that nothing may be taken from, since it is refused or unfinished.
pub(super) fn for_unusable(reply: &Reply) -> Option<Ending> {
    let ending = match Finish::of(reply) {
        Finish::Whole | Finish::Paused => return None,
        Finish::Refused => StopReason::Refusal.ending(match Part::text_of(&reply.parts) {
            Some(words) => format!(
                "the model refused: {}",
                text::excerpt(&words, EXCERPT_LENGTH)
            ),
            None => "the model refused".to_owned(),
        }),
        Finish::Cut => StopReason::OutputCap
            .ending("the model's reply was cut at the output limit; raise `max_output_tokens`"),
        Finish::OutOfContext => StopReason::OutputCap
            .ending("the model's reply was cut at its context window; lower `budget_tokens`"),
        Finish::Interrupted => {
            StopReason::ModelError.ending("the model server gave up in the middle of its reply")
        }
    };
    Some(ending)
}

pub(crate) fn for_token_cap(cap: u64) -> Ending {
    StopReason::TokenCap.ending(format!(
        "the cap of {} tokens was reached",
        text::number(cap)
    ))
}

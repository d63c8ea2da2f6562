//! Something wrong with a run, with its steps as evidence.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

/// Where a message goes on to quote the run's own text.
const QUOTATION_START: &str = ": “";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Finding {
    pub kind: FindingKind,
    /// Step numbers, ascending.
    pub steps: Vec<usize>,
    /// One plain sentence.
    pub message: String,
    /// The step at which things began to go wrong.
    pub onset: Option<usize>,
    pub wasted_tokens: u64,
    pub wasted_usd: Option<f64>,
    pub wasted_ms: u64,
    /// The tool, or else the model, that it is about.
    #[serde(default)]
    pub tool: Option<String>,
    /// The error behind it, with `#` in place of ids, numbers and times.
    #[serde(default)]
    pub masked_error: Option<String>,
    /// Set for a crash.
    #[serde(default)]
    pub exception: Option<Exception>,
}

/// What a run ended in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Exception {
    /// Its class, where the trace names one.
    #[serde(rename = "type")]
    pub class: Option<String>,
    pub message: String,
    /// The few frames nearest to where it, or else its cause, was thrown. Innermost first.
    pub frames: Vec<String>,
    /// The exception that it wraps, as `Type: message`. Of several, the one that came first.
    pub cause: Option<String>,
    /// The innermost frame of the program's own code, and the name of its function.
    pub own_frame: Option<String>,
    pub own_function: Option<String>,
}

impl Finding {
    /// A finding that begins at its first step and wasted nothing.
    pub fn new(kind: FindingKind, steps: Vec<usize>, message: String) -> Self {
        let onset = steps.first().copied();
        Self {
            kind,
            steps,
            message,
            onset,
            wasted_tokens: 0,
            wasted_usd: Some(0.0),
            wasted_ms: 0,
            tool: None,
            masked_error: None,
            exception: None,
        }
    }

    /// The message up to the text that it quotes, which differs from framework to framework.
    pub(crate) fn message_without_quotation(&self) -> &str {
        match self.message.split_once(QUOTATION_START) {
            Some((statement, _quotation)) => statement,
            None => &self.message,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[derive(Display, EnumString, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum FindingKind {
    DoubleEffect,
    RepeatedCall,
    Cycle,
    RewordedAttempts,
    SameError,
    NoProgress,
    TurnCap,
    NearTurnCap,
    Silence,
    SlowStep,
    RetryStorm,
    BadToolCall,
    ContextGrowth,
    IgnoredError,
    Crash,
}

impl FindingKind {
    /// Whether this kind means that the agent went in circles.
    pub fn is_stall(self) -> bool {
        matches!(
            self,
            Self::RepeatedCall
                | Self::Cycle
                | Self::RewordedAttempts
                | Self::SameError
                | Self::NoProgress
        )
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn all() -> &'static [Self] {
        <Self as VariantArray>::VARIANTS
    }
}

//! What the machine asks for, and what it is told. The `key` module explains the keys.

use backtrail_domain::Json;
use backtrail_providers::Request;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::ending::Ending;
use crate::definition::Effect;
use crate::model::Provider;

/// What the driver is to do next.
pub(crate) enum Next {
    Model(ModelEffect),
    /// These calls may run at the same time.
    Tools(Vec<ToolEffect>),
    Verify {
        key: String,
        answer: String,
    },
    Finish(Ending),
}

/// A call to the model.
#[derive(Debug)]
pub struct ModelEffect {
    pub key: String,
    pub purpose: Purpose,
    pub provider: Provider,
    pub request: Request,
    /// What the loop's policies did to this request, as the name and detail of span events.
    pub notes: Vec<(String, String)>,
}

/// Why the model is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Purpose {
    Turn,
    Plan,
    /// To summarise a conversation that has outgrown its budget.
    Compaction,
}

/// The name of one of [`ModelEffect::notes`].
#[derive(Clone, Copy, Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum NoteKind {
    ResultsCleared,
    StallWarning,
}

/// A call to a tool or a sub-agent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolEffect {
    pub key: String,
    /// The id by which the model knows the call.
    pub id: String,
    pub name: String,
    /// As the model wrote them, before any hook.
    pub arguments: Json,
    pub effect: Effect,
    #[serde(skip)]
    pub handling: Handling,
}

/// How a [`ToolEffect`] gets its outcome.
#[derive(Clone, Debug, Default)]
pub enum Handling {
    #[default]
    Run,
    RunOnceApproved,
    /// The machine has the outcome itself, as for a call that cannot run.
    Settled(ToolOutcome),
    /// A sub-agent does it.
    Delegate,
}

#[derive(Clone)]
pub(crate) struct FinishedCall {
    pub(crate) call: ToolEffect,
    pub(crate) outcome: ToolOutcome,
}

impl FinishedCall {
    /// A tool that failed may have got part of the way, and a hook may veto only the result.
    pub(crate) fn may_have_taken_effect(&self) -> bool {
        let was_not_made = self.outcome.error.is_some_and(|error| {
            error.is_bad_call() || matches!(error, ToolError::Denied | ToolError::NotRun)
        });
        self.call.effect != Effect::Read && !was_not_made
    }
}

/// What came of a tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutcome {
    /// The result, or what the model is told of the error.
    pub output: String,
    pub error: Option<ToolError>,
    /// The tokens that a sub-agent used.
    #[serde(default)]
    pub tokens: u64,
}

impl ToolOutcome {
    pub fn ok(output: impl Into<String>) -> Self {
        Self {
            output: output.into(),
            ..Self::default()
        }
    }

    pub fn failed(error: ToolError, output: impl Into<String>) -> Self {
        Self {
            error: Some(error),
            ..Self::ok(output)
        }
    }

    /// The outcome of calling a tool that the agent has no code for.
    pub(crate) fn unavailable(tool: &str) -> Self {
        Self::failed(ToolError::NotRun, format!("{tool} is not available."))
    }
}

/// The `error.type` of a tool's span.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ToolError {
    ToolError,
    Timeout,
    UnknownTool,
    MalformedJson,
    SchemaViolation,
    /// A person refused the call.
    Denied,
    /// A hook refused the call, or withheld its result.
    Vetoed,
    NotRun,
}

impl ToolError {
    /// Whether the model wrote a call that cannot run.
    pub(super) fn is_bad_call(self) -> bool {
        matches!(
            self,
            Self::UnknownTool | Self::MalformedJson | Self::SchemaViolation
        )
    }
}

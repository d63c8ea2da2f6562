//! The lines of a journal. Users keep journals, so fields are added, never changed.

use std::path::PathBuf;

use backtrail_domain::{Json, Message, ModelError, Reply, RunLink, ToolSpec, TraceId};
use serde::{Deserialize, Serialize};

use crate::definition::Opening;
use crate::machine::{Purpose, ToolEffect, ToolOutcome};
use crate::{Definition, Ending, Provider};

pub(crate) const FORMAT: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Record {
    Opened {
        format: u64,
        run: TraceId,
        opening: Opening,
        link: Option<RunLink>,
    },
    /// A process begins to drive the run.
    Started {
        agent_file: Option<PathBuf>,
        digest: String,
        destinations: Vec<String>,
    },
    /// Definitions are numbered from 1 in the order that they appear.
    Defined {
        definition: Box<Definition>,
    },
    ModelAsked {
        key: String,
        request: Box<Asked>,
    },
    AttemptFailed {
        key: String,
        error: String,
    },
    ModelAnswered {
        key: String,
        place: Place,
        answer: Result<Reply, ModelError>,
        replayed: bool,
    },
    ApprovalAsked {
        call: ToolEffect,
        arguments: Json,
        digest: String,
    },
    Decided {
        key: String,
        digest: String,
        approved: bool,
        reason: Option<String>,
    },
    /// `arguments` are those after the hook. A call to a sub-agent has an empty key.
    ToolIntended {
        call: ToolEffect,
        place: Place,
        arguments: Json,
        idempotency_key: String,
    },
    /// The call did not take place, so it may be made.
    NotHappened {
        key: String,
        says: String,
    },
    /// The outcome before the hook has seen it. `says` names who settled a call in doubt.
    ToolReturned {
        key: String,
        outcome: ToolOutcome,
        says: Option<String>,
    },
    ToolFinished {
        call: ToolEffect,
        place: Place,
        outcome: ToolOutcome,
        replayed: bool,
    },
    Verified {
        key: String,
        place: Place,
        complaint: Option<String>,
        replayed: bool,
    },
    Ended {
        ending: Ending,
    },
    /// So many of the run's spans have reached the destination.
    Exported {
        destination: String,
        spans: usize,
    },
}

/// Who made a step, under which definition, and when it began.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(crate) agent: String,
    pub(crate) defined_by: u32,
    pub(crate) start_ns: u64,
}

/// A request, as its difference from the same agent's last one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub(crate) purpose: Purpose,
    pub(crate) provider: Provider,
    pub(crate) model: String,
    /// How many of the last request's messages begin this one.
    pub(crate) kept: usize,
    pub(crate) added: Vec<Message>,
    /// `None` when unchanged.
    pub(crate) tools: Option<Vec<ToolSpec>>,
    pub(crate) notes: Vec<(String, String)>,
}

/// The part of a key that names the agent: empty, or the key of the call that started it.
pub(crate) fn lane_of(key: &str) -> &str {
    key.rsplit_once('/').map_or("", |(lane, _)| lane)
}

/// The top-level effect that a key belongs to.
pub fn root_of(key: &str) -> &str {
    key.split(['.', '/']).next().unwrap_or(key)
}

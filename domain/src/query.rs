//! Asking for a list of runs.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use crate::{Summary, TraceId};

/// Which runs to list, and in what order. Every filter that is set must hold.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunQuery {
    pub limit: usize,
    pub after: Option<Cursor>,
    pub sort: SortKey,
    pub ascending: bool,
    /// Text that some value in the run contains, in any case.
    pub text: Option<String>,
    /// Keys, each with the value that some span or resource gives it.
    pub attributes: Vec<(String, String)>,
    /// For each facet, the names of which a run must have one. An empty name stands for having none.
    pub facets: BTreeMap<Facet, Vec<String>>,
    /// A run must have one of these, if there are any.
    pub labels: Vec<Label>,
    /// Only these runs.
    pub ids: Option<Vec<TraceId>>,
    pub has_findings: Option<bool>,
    pub stalled: Option<bool>,
    /// Replays and forks of this run.
    pub parent: Option<TraceId>,
    pub since_ms: Option<u64>,
    pub until_ms: Option<u64>,
    /// Also list traces with no GenAI span.
    pub all_traces: bool,
    /// Leave replays out. Forks stay, since they hold new work.
    pub without_replays: bool,
}

impl RunQuery {
    /// The newest runs.
    pub fn newest(limit: usize) -> Self {
        Self {
            limit,
            after: None,
            sort: SortKey::Start,
            ascending: false,
            text: None,
            attributes: Vec::new(),
            facets: BTreeMap::new(),
            labels: Vec::new(),
            ids: None,
            has_findings: None,
            stalled: None,
            parent: None,
            since_ms: None,
            until_ms: None,
            all_traces: false,
            without_replays: false,
        }
    }

    /// Keeps only the runs that have this name, in place of any names that the facet had.
    pub fn with(mut self, facet: Facet, name: impl Into<String>) -> Self {
        self.facets.insert(facet, vec![name.into()]);
        self
    }

    /// Leaves replays and forks out.
    pub fn originals(self) -> Self {
        self.with(Facet::Origin, ORIGINAL)
    }

    /// Whether a filter needs the runs' records, and not just their summaries.
    pub fn asks_about_content(&self) -> bool {
        self.text.as_ref().is_some_and(|text| !text.is_empty()) || !self.attributes.is_empty()
    }

    pub fn without_content_filters(mut self) -> Self {
        self.text = None;
        self.attributes.clear();
        self
    }
}

/// The [`Facet::Origin`] of a run that is neither a replay nor a fork.
pub const ORIGINAL: &str = "original";

/// A way to tell runs apart by name. It displays as its parameter in a URL.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Facet {
    Outcome,
    /// By kind.
    Finding,
    /// By id.
    Problem,
    /// By [`Summary::failure`].
    Failure,
    Agent,
    Model,
    Tool,
    FailedTool,
    Service,
    Version,
    Environment,
    UserId,
    Conversation,
    /// [`ORIGINAL`], `replay` or `fork`.
    Origin,
}

impl Facet {
    /// The names that a run has, once each.
    pub fn names_of(self, run: &Summary) -> Vec<String> {
        let mut names = match self {
            Self::Outcome => vec![run.outcome.to_string()],
            Self::Finding => run
                .findings
                .iter()
                .map(|finding| finding.kind.to_string())
                .collect(),
            Self::Problem => run
                .causes()
                .into_iter()
                .map(|cause| cause.problem_id)
                .collect(),
            Self::Failure => Vec::from_iter(run.failure()),
            Self::Agent => run.agents.iter().chain([&run.name]).cloned().collect(),
            Self::Model => run.models.clone(),
            Self::Tool => run.tools.clone(),
            Self::FailedTool => run.failed_tools.clone(),
            Self::Service => Vec::from_iter(run.service.clone()),
            Self::Version => Vec::from_iter(run.version.clone()),
            Self::Environment => Vec::from_iter(run.environment.clone()),
            Self::UserId => Vec::from_iter(run.user_id.clone()),
            Self::Conversation => Vec::from_iter(run.conversation_id.clone()),
            Self::Origin => vec![
                run.parent
                    .as_ref()
                    .map_or(ORIGINAL, |link| link.kind.as_str())
                    .to_owned(),
            ],
        };
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// What people have attached to a run, or to one of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Label {
    Pinned,
    /// A note with some text.
    Noted,
    Good,
    Bad,
}

impl Label {
    pub const ALL: &[Self] = Self::VARIANTS;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[derive(Display, EnumString, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum SortKey {
    Start,
    Duration,
    Tokens,
    Cost,
    Turns,
}

impl SortKey {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The last run of a page. Runs that arrive later do not shift the pages after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// That run's value for the sort key.
    pub value: i64,
    /// Orders runs whose values are equal.
    pub tiebreak: i64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}", self.value, self.tiebreak)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HINT: &str = "pass the `next` value of an earlier answer";

        let (value, tiebreak) = text.split_once('_').ok_or(HINT)?;
        Ok(Self {
            value: value.parse().map_err(|_| HINT)?,
            tiebreak: tiebreak.parse().map_err(|_| HINT)?,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub runs: Vec<Summary>,
    pub next: Option<Cursor>,
}

/// What is stored, analysed and listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stats {
    pub runs: u64,
    /// The spans of those runs.
    pub spans: u64,
    /// Traces with no GenAI span.
    pub other_traces: u64,
}

//! What a test asks of the new run: its `expect` table.

use std::str::FromStr;

use backtrail_domain::{FindingKind, Json, Outcome, Summary};
use regex::Regex;
use serde::{Deserialize, Serialize};

/// Stands for every kind of stall, so that a loop which only changes its shape is still red.
const STALL: &str = "stall";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// `ok` if not given.
    pub(super) outcome: Option<Outcome>,
    /// The program's exit status. If not given, it is 0 for the outcome `ok` and any for another.
    pub(super) exit: Option<i32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) no_findings: Vec<Kinds>,
    pub(super) answer_contains: Option<Phrases>,
    pub(super) answer_matches: Option<Pattern>,
    /// 1 if not given, so that a command which does nothing is not green.
    pub(super) min_turns: Option<usize>,
    pub(super) max_turns: Option<usize>,
    /// The program may end while the model still waits for a tool's result.
    pub(super) may_end_mid_task: Option<bool>,
    /// What the run would have cost live.
    pub(super) max_cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) calls: Vec<ExpectedCalls>,
}

/// How often a tool is to be called. With no count, at least once.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ExpectedCalls {
    pub(super) tool: String,
    /// Only calls that have these arguments, and perhaps others, are counted.
    pub(super) with: Option<serde_json::Map<String, Json>>,
    pub(super) times: Option<usize>,
    pub(super) at_least: Option<usize>,
    pub(super) at_most: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
pub(super) enum Phrases {
    One(String),
    All(Vec<String>),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Pattern(pub(super) Regex);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub(super) enum Kinds {
    Stall,
    One(FindingKind),
}

/// Whether a test of this run is to say "this failure is gone", and not "behave as recorded".
pub fn needs_fix(run: &Summary) -> bool {
    let has_failed = matches!(
        run.outcome,
        Outcome::Error | Outcome::TurnCap | Outcome::Incomplete
    );
    has_failed || run.stalled || has(run, Kinds::One(FindingKind::DoubleEffect))
}

fn has(run: &Summary, kinds: Kinds) -> bool {
    run.findings
        .iter()
        .any(|finding| kinds.includes(finding.kind))
}

impl Expect {
    /// That the run's failure is gone, or `None` for a good run.
    pub fn derive(run: &Summary) -> Option<Self> {
        if !needs_fix(run) {
            return None;
        }
        let mut no_findings = Vec::new();
        for finding in &run.findings {
            let kinds = match finding.kind {
                // A replay does not take the time that the run took.
                FindingKind::Silence | FindingKind::SlowStep => continue,
                kind if kind.is_stall() => Kinds::Stall,
                kind => Kinds::One(kind),
            };
            if !no_findings.contains(&kinds) {
                no_findings.push(kinds);
            }
        }
        Some(Self {
            outcome: Some(Outcome::Ok),
            no_findings,
            ..Self::default()
        })
    }

    /// What a live run must meet to replace a recording whose test has no `expect`.
    pub fn no_worse_than(run: &Summary) -> Self {
        let mut no_findings = vec![Kinds::Stall, Kinds::One(FindingKind::DoubleEffect)];
        no_findings.retain(|kinds| !has(run, *kinds));
        Self {
            outcome: Some(run.outcome).filter(|outcome| *outcome != Outcome::Incomplete),
            no_findings,
            ..Self::default()
        }
    }
}

impl FromStr for Expect {
    type Err = String;

    /// Reads the keys of an `expect` table, on lines or within braces.
    fn from_str(text: &str) -> Result<Self, String> {
        let expect = if text.trim_start().starts_with('{') {
            toml::de::ValueDeserializer::parse(text.trim()).and_then(Self::deserialize)
        } else {
            toml::from_str(text)
        };
        expect.map_err(|error| error.message().to_owned())
    }
}

impl Phrases {
    pub(super) fn as_slice(&self) -> &[String] {
        match self {
            Self::One(phrase) => std::slice::from_ref(phrase),
            Self::All(phrases) => phrases,
        }
    }
}

impl Kinds {
    pub(super) fn includes(self, kind: FindingKind) -> bool {
        match self {
            Self::Stall => kind.is_stall(),
            Self::One(own) => own == kind,
        }
    }
}

impl TryFrom<String> for Kinds {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name == STALL {
            return Ok(Self::Stall);
        }
        name.parse().map(Self::One).map_err(|_| {
            let known: Vec<_> = FindingKind::all()
                .iter()
                .map(|kind| kind.as_str())
                .collect();
            format!(
                "no finding is of kind {name:?}; use {STALL}, {}",
                known.join(", ")
            )
        })
    }
}

impl From<Kinds> for String {
    fn from(kinds: Kinds) -> Self {
        match kinds {
            Kinds::Stall => STALL.to_owned(),
            Kinds::One(kind) => kind.to_string(),
        }
    }
}

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(source: String) -> Result<Self, regex::Error> {
        Regex::new(&source).map(Self)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.to_string()
    }
}

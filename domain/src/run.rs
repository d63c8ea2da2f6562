//! A trace read as an agent's work.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray, VariantNames};

use crate::{Finding, FindingKind, Json, Step, TraceId, text};

const MAX_FAILURE_CHARS: usize = 140;

/// Whether a time was read from a clock. The steps of a file with no times are put in order just
/// after zero.
pub fn is_clock_time(unix_ms: u64) -> bool {
    const DAY_MS: u64 = 24 * 60 * 60 * 1000;
    unix_ms >= DAY_MS
}

/// What an agent did in one trace: its steps, and their summary.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    pub summary: Summary,
    pub steps: Vec<Step>,
    /// When the summary will change if no further span arrives.
    pub review_at_ns: Option<u64>,
}

impl Run {
    pub fn new(summary: Summary, steps: Vec<Step>) -> Self {
        Self {
            summary,
            steps,
            review_at_ns: None,
        }
    }

    /// The step with this number. Numbers start at 1.
    pub fn step(&self, number: usize) -> Option<&Step> {
        self.steps.get(number.checked_sub(1)?)
    }
}

/// How a run ended, or why it has not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(Display, EnumString, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Outcome {
    #[default]
    Running,
    Ok,
    Error,
    TurnCap,
    Waiting,
    Uncertain,
    Incomplete,
}

impl Outcome {
    pub const ALL: [Self; 7] = [
        Self::Running,
        Self::Ok,
        Self::Error,
        Self::TurnCap,
        Self::Waiting,
        Self::Uncertain,
        Self::Incomplete,
    ];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Whether the agent came to an end, good or bad.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Ok | Self::Error | Self::TurnCap)
    }
}

/// A run at a glance. Its JSON form is public: fields are added, never changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Summary {
    pub trace_id: TraceId,
    /// False for a trace with no GenAI span, which is listed only on request.
    pub is_agent_run: bool,
    pub name: String,
    pub service: Option<String>,
    /// The agent's version, or else its service's.
    #[serde(default)]
    pub version: Option<String>,
    /// Where it ran, such as `production`.
    #[serde(default)]
    pub environment: Option<String>,
    /// The person whom it served.
    #[serde(default)]
    pub user_id: Option<String>,
    pub conversation_id: Option<String>,
    /// The user's latest message when the run began, clipped.
    pub task: Option<String>,
    pub final_answer: Option<String>,
    pub outcome: Outcome,
    pub stop_reason: Option<String>,
    pub error: Option<String>,
    pub stalled: bool,
    pub findings: Vec<Finding>,
    pub start_unix_ms: u64,
    pub duration_ms: u64,
    /// The file that the run came from has no times, so `duration_ms` means nothing.
    #[serde(default)]
    pub is_untimed: bool,
    pub span_count: usize,
    pub log_count: usize,
    pub model_calls: usize,
    pub tool_calls: usize,
    pub tool_errors: usize,
    /// Model calls of the top-level agents.
    pub turns: usize,
    pub turn_cap: Option<usize>,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cached_input_tokens: u64,
    pub cache_write_tokens: u64,
    /// The share of input and output tokens that came from a recording.
    pub replayed_tokens: u64,
    /// Model calls whose token counts are missing from the totals.
    #[serde(default)]
    pub uncounted_calls: usize,
    /// Null unless every call's cost is known.
    pub cost_usd: Option<f64>,
    /// Where only some calls' costs are known, their sum.
    #[serde(default)]
    pub least_cost_usd: Option<f64>,
    /// The models that have no price.
    #[serde(default)]
    pub unpriced_models: Vec<String>,
    pub agents: Vec<String>,
    pub models: Vec<String>,
    pub tools: Vec<String>,
    /// The tools that failed at least once.
    pub failed_tools: Vec<String>,
    /// The calls of each model, by its name.
    #[serde(default)]
    pub calls_by_model: Vec<CallTotals>,
    /// The calls of each tool, by its name.
    #[serde(default)]
    pub calls_by_tool: Vec<CallTotals>,
    /// Set on replays and forks.
    pub parent: Option<RunLink>,
    /// On a replay: `reproduced`, `diverged` or `stopped`.
    #[serde(default)]
    pub verdict: Option<String>,
    pub replay: Replayability,
    /// For a run in a conversation, the calls that changed something or may have.
    #[serde(default)]
    pub writes: Vec<Write>,
    /// Faults of the trace itself, such as a missing parent.
    pub problems: Vec<String>,
}

impl Summary {
    pub fn new(trace_id: TraceId) -> Self {
        Self {
            trace_id,
            is_agent_run: false,
            name: String::new(),
            service: None,
            version: None,
            environment: None,
            user_id: None,
            conversation_id: None,
            task: None,
            final_answer: None,
            outcome: Outcome::default(),
            stop_reason: None,
            error: None,
            stalled: false,
            findings: Vec::new(),
            start_unix_ms: 0,
            duration_ms: 0,
            is_untimed: false,
            span_count: 0,
            log_count: 0,
            model_calls: 0,
            tool_calls: 0,
            tool_errors: 0,
            turns: 0,
            turn_cap: None,
            input_tokens: 0,
            output_tokens: 0,
            cached_input_tokens: 0,
            cache_write_tokens: 0,
            replayed_tokens: 0,
            uncounted_calls: 0,
            cost_usd: None,
            least_cost_usd: None,
            unpriced_models: Vec::new(),
            agents: Vec::new(),
            models: Vec::new(),
            tools: Vec::new(),
            failed_tools: Vec::new(),
            calls_by_model: Vec::new(),
            calls_by_tool: Vec::new(),
            verdict: None,
            parent: None,
            replay: Replayability::default(),
            writes: Vec::new(),
            problems: Vec::new(),
        }
    }

    /// What went wrong, with numbers and ids masked so that like failures read the same.
    pub fn failure(&self) -> Option<String> {
        // A crash only restates the error.
        let mut findings = self.findings.iter();
        let cause = match findings.find(|finding| finding.kind != FindingKind::Crash) {
            Some(finding) => finding.message_without_quotation(),
            None => self.error.as_deref()?,
        };
        let words: Vec<_> = cause.split_whitespace().map(mask_if_numbered).collect();
        Some(text::excerpt(&words.join(" "), MAX_FAILURE_CHARS))
    }

    /// The cost in words: an amount, "at least" one, or "unknown".
    pub fn cost(&self) -> String {
        match self.least_cost_usd {
            Some(least) => format!("at least {}", text::money(Some(least))),
            None => text::money(self.cost_usd),
        }
    }

    /// The tokens in words, with "at least" if some calls were not counted.
    pub fn tokens(&self) -> String {
        let total = text::number(self.total_tokens());
        match (self.uncounted_calls, self.total_tokens()) {
            (0, _) => total,
            (_, 0) => "unknown".to_owned(),
            _ => format!("at least {total}"),
        }
    }

    /// The lines under `[prices]` in the configuration that would make the cost whole.
    pub fn missing_prices(&self) -> Vec<String> {
        let line = |model: &String| {
            format!(
                "{} = {{ input = …, output = … }}",
                Json::from(model.as_str())
            )
        };
        self.unpriced_models.iter().map(line).collect()
    }

    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

fn mask_if_numbered(word: &str) -> &str {
    let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
    if has_digit { "#" } else { word }
}

/// The calls of one model or tool, added up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CallTotals {
    pub name: String,
    pub calls: u64,
    /// How many of the calls failed.
    pub errors: u64,
    /// A model's input and output tokens.
    pub tokens: u64,
    /// The cost of those of a model's calls whose cost is known.
    pub cost_usd: f64,
    /// How many of a model's calls have no known cost.
    pub unpriced: u64,
}

/// A tool call that changed something outside the agent, or may have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Write {
    pub step: usize,
    pub tool: String,
    /// Equal for calls of one tool with equal arguments.
    pub digest: String,
}

/// Where a replay or fork came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Link))]
pub struct RunLink {
    pub kind: LinkKind,
    pub trace_id: TraceId,
    /// For a fork, the step at which it left the recording.
    pub at_step: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[derive(Display, EnumString, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum LinkKind {
    Replay,
    Fork,
}

impl LinkKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Whether the trace holds enough for a replay.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Replayability {
    pub possible: bool,
    /// False for harness runs, which replay from the trace alone.
    pub needs_program: bool,
    /// What the trace lacks, when a replay is not possible.
    pub missing: Option<String>,
    /// The setting that would record it.
    pub hint: Option<String>,
}

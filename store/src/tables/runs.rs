//! The `runs` and `findings` tables, which come from the summaries.

use backtrail_domain::{Cause, Summary};
use serde_json::json;

use super::column::Cell::{Boolean, Count, Double, Text, Timestamp, Written};
use super::column::{Cell, Table};
use super::source::{Depth, Source};
use crate::contract::ListedRun;
use crate::error::Result;

const SUMMARIES_PER_GROUP: usize = 1024;

pub(super) struct Runs;

impl Table for Runs {
    const NAME: &'static str = "runs";
    const COLUMNS: &'static [(&'static str, Cell<Summary>)] = &[
        ("trace_id", Written(|run, _| Some(run.trace_id.to_string()))),
        ("name", Text(|run, _| Some(&run.name))),
        ("service", Text(|run, _| run.service.as_deref())),
        (
            "conversation_id",
            Text(|run, _| run.conversation_id.as_deref()),
        ),
        ("start_time", Timestamp(|run, _| start_unix_us(run))),
        (
            "duration_ms",
            Count(|run, _| (!run.is_untimed).then_some(run.duration_ms)),
        ),
        ("outcome", Text(|run, _| Some(run.outcome.as_str()))),
        ("stop_reason", Text(|run, _| run.stop_reason.as_deref())),
        ("stalled", Boolean(|run, _| run.stalled)),
        ("error", Text(|run, _| run.error.as_deref())),
        ("task", Text(|run, _| run.task.as_deref())),
        ("final_answer", Text(|run, _| run.final_answer.as_deref())),
        ("span_count", Count(|run, _| Some(run.span_count as u64))),
        ("model_calls", Count(|run, _| Some(run.model_calls as u64))),
        ("tool_calls", Count(|run, _| Some(run.tool_calls as u64))),
        ("tool_errors", Count(|run, _| Some(run.tool_errors as u64))),
        ("turns", Count(|run, _| Some(run.turns as u64))),
        ("turn_cap", Count(|run, _| Some(run.turn_cap? as u64))),
        ("input_tokens", Count(|run, _| Some(run.input_tokens))),
        ("output_tokens", Count(|run, _| Some(run.output_tokens))),
        (
            "cached_input_tokens",
            Count(|run, _| Some(run.cached_input_tokens)),
        ),
        ("cost_usd", Double(|run, _| run.cost_usd)),
        (
            "parent_trace_id",
            Written(|run, _| Some(run.parent.as_ref()?.trace_id.to_string())),
        ),
        (
            "link",
            Text(|run, _| Some(run.parent.as_ref()?.kind.as_str())),
        ),
        ("version", Text(|run, _| run.version.as_deref())),
        ("environment", Text(|run, _| run.environment.as_deref())),
        ("user_id", Text(|run, _| run.user_id.as_deref())),
    ];

    type Run = Summary;

    fn likely_rows(source: &Source) -> u64 {
        source.runs.len() as u64
    }

    fn groups(source: &Source, _depth: Depth) -> Vec<Vec<ListedRun>> {
        let groups = source.runs.chunks(SUMMARIES_PER_GROUP);
        groups.map(<[ListedRun]>::to_vec).collect()
    }

    fn load(source: &Source, runs: &[ListedRun], _depth: Depth) -> Result<Vec<Summary>> {
        source.store.summaries(runs)
    }

    fn row_count(_run: &Summary) -> usize {
        1
    }
}

pub(super) struct Findings;

impl Table for Findings {
    const NAME: &'static str = "findings";
    const COLUMNS: &'static [(&'static str, Cell<Summary>)] = &[
        ("trace_id", Written(|run, _| Some(run.trace_id.to_string()))),
        ("start_time", Timestamp(|run, _| start_unix_us(run))),
        (
            "kind",
            Text(|run, row| Some(run.findings[row].kind.as_str())),
        ),
        ("message", Text(|run, row| Some(&run.findings[row].message))),
        (
            "onset",
            Count(|run, row| Some(run.findings[row].onset? as u64)),
        ),
        (
            "steps",
            Written(|run, row| Some(json!(run.findings[row].steps).to_string())),
        ),
        (
            "wasted_tokens",
            Count(|run, row| Some(run.findings[row].wasted_tokens)),
        ),
        (
            "wasted_usd",
            Double(|run, row| run.findings[row].wasted_usd),
        ),
        (
            "wasted_ms",
            Count(|run, row| Some(run.findings[row].wasted_ms)),
        ),
        ("problem_id", Written(problem_id)),
        ("tool", Text(|run, row| run.findings[row].tool.as_deref())),
    ];

    type Run = Summary;

    fn likely_rows(source: &Source) -> u64 {
        Runs::likely_rows(source)
    }

    fn groups(source: &Source, depth: Depth) -> Vec<Vec<ListedRun>> {
        Runs::groups(source, depth)
    }

    fn load(source: &Source, runs: &[ListedRun], depth: Depth) -> Result<Vec<Summary>> {
        Runs::load(source, runs, depth)
    }

    fn row_count(run: &Summary) -> usize {
        run.findings.len()
    }
}

fn start_unix_us(run: &Summary) -> i64 {
    (run.start_unix_ms.saturating_mul(1_000_000) / 1000) as i64
}

/// A replay or a fork belongs to no problem.
fn problem_id(run: &Summary, row: usize) -> Option<String> {
    run.parent
        .is_none()
        .then(|| Cause::of(run, &run.findings[row]).problem_id)
}

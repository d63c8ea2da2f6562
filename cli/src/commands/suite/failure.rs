//! A failed test in a few lines: the step, the difference and the next command.

use std::path::Path;

use backtrail_service::replay::{DivergenceKind, Verdict};
use backtrail_service::suite::{MANIFEST, Test, Tried};

use crate::commands::report;
use crate::output::quoted;

/// How much of a failed program's output is shown.
const LAST_LINES: usize = 6;

pub(super) fn describe(tried: &Tried) -> String {
    let trial = &tried.trial;
    let mut lines = tried.unmet.clone();
    let mut shows_output = trial.program_end.is_some_and(|end| end.is_failure());
    if let Verdict::Diverged(divergence) = &trial.report.verdict {
        lines.push(report::difference(divergence));
        // After a refused request, the program prints only that refusal.
        shows_output = divergence.kind == DivergenceKind::Ending;
    }
    lines.extend(report::caveats(&trial.report));

    if shows_output {
        let output: Vec<_> = trial.output.lines().collect();
        let last = &output[output.len().saturating_sub(LAST_LINES)..];
        lines.extend(
            last.iter()
                .map(|line| format!("  | {}", backtrail_domain::text::clip(line, 200))),
        );
    }
    lines.join("\n")
}

pub(super) fn next_step(folder: &Path, test: &Test, tried: &Tried) -> String {
    let recording = quoted(&test.recording_path().display().to_string());
    let command = format!(
        "backtrail test {} --only {}",
        quoted(&folder.display().to_string()),
        quoted(&test.title())
    );
    let report = &tried.trial.report;
    let Verdict::Diverged(divergence) = &report.verdict else {
        let show = format!("`backtrail show {recording}` shows the recorded run");
        if test.unanswered_step(tried).is_some() {
            return format!(
                "{show}, which got no usable reply. To ask the model again: {command} --record"
            );
        }
        if report.recorded_tool_results > 0 && test.case().run_tools.is_empty() {
            return format!(
                "{show}. If the fix is in a tool, name it under `run_tools` in {MANIFEST}"
            );
        }
        return show;
    };

    if tried.trial.program_end.is_some_and(|end| end.is_failure()) && !tried.has_changed_request() {
        return format!("the program failed; `backtrail show {recording}` shows the recorded run");
    }
    if !divergence.suggested_rules.is_empty() {
        let rules = &divergence.suggested_rules;
        return format!(
            "only a date, an id or a path differs; to allow that, add `volatile = {rules:?}` to its entry in {MANIFEST}"
        );
    }
    if test.case().expect.is_some() {
        return format!("if the change is meant, ask the model about it: {command} --record");
    }
    format!("if the change is meant: {command} --record, or --accept to keep the recorded answers")
}

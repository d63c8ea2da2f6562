//! A run at a glance. Everything but its findings, which the detectors add afterwards.

mod calls;
mod cost;
mod deployment;
mod labels;
mod problems;
mod replayability;
mod totals;
mod turn_cap;

use backtrail_domain::{Summary, text};

use super::layout::Layout;
use super::outcome::Ending;
use super::steps::Steps;
use crate::Settings;
use crate::error_text::without_stack;
use crate::facts::Kind;
use crate::prices::Pricer;

const MAX_ERROR_CHARS: usize = 300;

pub(super) fn summarise(
    layout: &Layout,
    steps: &Steps,
    ending: &Ending,
    settings: &Settings,
    pricer: &mut Pricer,
) -> Summary {
    let mut summary = Summary::new(layout.trace_id());
    summary.is_agent_run = layout
        .all_facts()
        .iter()
        .any(|facts| facts.kind != Kind::Plain);
    summary.outcome = ending.outcome;
    summary.stop_reason = ending.stop_reason.clone();
    summary.error = ending.error.as_deref().map(error_headline);
    summary.final_answer = ending.answer.clone();
    summary.replay = replayability::assess(layout, steps);

    labels::add(&mut summary, layout, steps);
    deployment::add(&mut summary, layout);
    calls::add(&mut summary, steps);
    totals::add(&mut summary, layout, steps, pricer);
    summary.problems = problems::list(layout, &summary);
    // This comes last, since it needs the run's name and its count of turns.
    turn_cap::add(&mut summary, layout, steps, ending, settings);
    summary
}

fn error_headline(error: &str) -> String {
    text::excerpt(without_stack(error), MAX_ERROR_CHARS)
}

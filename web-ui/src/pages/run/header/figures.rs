//! A run's totals, and the chart of its tokens per turn.

use backtrail_domain::{Run, Step, Summary, text};
use leptos::prelude::*;

use super::{StepUrl, budget};
use crate::parts::elements::figure;
use crate::parts::labels;
use crate::parts::sparkline::{Bar, Colour, Layer, sparkline};

const MAX_BARS: usize = 48;
/// Keeps the bars narrow in a short run.
const MIN_SLOTS: usize = 12;

pub(super) fn view(run: &Run, step_url: StepUrl) -> AnyView {
    let summary = &run.summary;
    view! {
        <dl class="figures">
            {figure("Turns", budget::view(run, step_url))}
            {figure("Tool calls", tool_call_count(summary))}
            {figure("Tokens", summary.tokens())}
            {figure("Cost", summary.cost())}
            {figure("Duration", labels::run_duration(summary))}
            {figure("Started", labels::time(summary.start_unix_ms))}
            {name_figure("Version", summary.version.as_deref())}
            {name_figure("Environment", summary.environment.as_deref())}
            {name_figure("User", summary.user_id.as_deref())}
            {figure("Run", view! { <code>{summary.trace_id.short()}</code> })}
            {tokens_per_turn(run, step_url)}
        </dl>
    }
    .into_any()
}

fn name_figure(label: &'static str, name: Option<&str>) -> Option<AnyView> {
    Some(figure(label, text::excerpt(name?, 40)))
}

fn tool_call_count(run: &Summary) -> String {
    if run.tool_errors > 0 {
        format!("{} ({} failed)", run.tool_calls, run.tool_errors)
    } else {
        text::number(run.tool_calls as u64)
    }
}

fn tokens_per_turn(run: &Run, step_url: StepUrl) -> Option<AnyView> {
    const TITLE: &str = "Tokens per turn";

    let steps: Vec<_> = run
        .steps
        .iter()
        .filter(|step| step.usage().total() > 0)
        .collect();
    if steps.is_empty() {
        return None;
    }

    // In a long run, neighbouring steps share a bar. It shows the largest, so no spike is lost.
    let steps_per_bar = steps.len().div_ceil(MAX_BARS);
    let bars: Vec<_> = steps
        .chunks(steps_per_bar)
        .filter_map(|group| group.iter().max_by_key(|step| step.usage().total()))
        .enumerate()
        .map(|(slot, step)| usage_bar(slot, step, step_url))
        .collect();
    let slot_count = bars.len().max(MIN_SLOTS);
    Some(figure(TITLE, sparkline(TITLE, slot_count, bars)))
}

fn usage_bar(slot: usize, step: &Step, step_url: StepUrl) -> Bar {
    let usage = step.usage();
    let uncached_input = usage.input.saturating_sub(usage.cache_read);
    Bar {
        slot,
        layers: vec![
            Layer::new(usage.cache_read as f64, Colour::Faint),
            Layer::new(uncached_input as f64, Colour::Model),
            Layer::new(usage.output as f64, Colour::Tool),
        ],
        label: format!(
            "Step {}: {} in ({} cached), {} out",
            step.number,
            text::number(usage.input),
            text::number(usage.cache_read),
            text::number(usage.output)
        ),
        time_ms: None,
        url: step_url(step.number),
    }
}

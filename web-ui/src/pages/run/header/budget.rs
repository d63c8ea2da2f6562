//! A run's turn cap, drawn as a budget that its turns use up.

use std::collections::BTreeMap;

use backtrail_domain::{Run, Step};
use leptos::prelude::*;

use super::StepUrl;
use crate::parts::elements::list;
use crate::parts::labels;

/// A larger cap has cells too thin to see, and gets a plain gauge.
const MAX_CELLS: usize = 60;

/// A cell for each turn that the cap allows: used, lost to a stall, or left.
pub(super) fn view(run: &Run, step_url: StepUrl) -> AnyView {
    let summary = &run.summary;
    let Some(cap) = summary.turn_cap.filter(|cap| (1..=MAX_CELLS).contains(cap)) else {
        return labels::turn_gauge(summary);
    };

    let turns = first_call_of_each_turn(run);
    let lost = turns
        .iter()
        .filter(|step| is_lost_to_stall(run, step))
        .count();
    let cells = (0..cap).map(|index| match turns.get(index) {
        Some(step) => {
            let (class, remark) = if is_lost_to_stall(run, step) { ("bad", ", lost to a stall") } else { ("model", "") };
            let label = format!("Turn {} of {cap}{remark}", index + 1);
            view! { <a class=class href=step_url(step.number) aria-label=label tabindex="-1" data-tip data-select></a> }.into_any()
        }
        None => view! { <span class="track"></span> }.into_any(),
    });
    let remark = (lost > 0)
        .then(|| view! { <span class="muted">{format!("{lost} lost to a stall")}</span> });

    view! {
        <span class="gauge">
            <span class="budget">{list(cells)}</span>
            {format!("{} / {cap}", summary.turns)}
            {remark}
        </span>
    }
    .into_any()
}

fn first_call_of_each_turn(run: &Run) -> Vec<&Step> {
    let mut by_turn = BTreeMap::new();
    for step in &run.steps {
        if step.model().is_some() && step.inside.is_none() && step.turn > 0 {
            by_turn.entry((step.lane, step.turn)).or_insert(step);
        }
    }
    let mut turns: Vec<_> = by_turn.into_values().collect();
    turns.sort_by_key(|step| step.number);
    turns.truncate(MAX_CELLS);
    turns
}

/// Whether the model call asked for a repeat of something that it had tried.
fn is_lost_to_stall(run: &Run, call: &Step) -> bool {
    let stalls = run
        .summary
        .findings
        .iter()
        .filter(|finding| finding.kind.is_stall());
    let mut repeats = stalls.flat_map(|stall| {
        stall
            .steps
            .iter()
            .filter(|number| Some(**number) >= stall.onset)
    });
    repeats.any(|number| {
        run.step(*number)
            .is_some_and(|step| step.requested_by == Some(call.number))
    })
}

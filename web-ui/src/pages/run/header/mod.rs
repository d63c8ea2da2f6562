//! The top of a run's pages: what it was, how it ended and what went wrong.

mod actions;
mod budget;
mod figures;
mod notices;

use backtrail_domain::{Cause, Finding, Note, Run, RunLink, Summary, text};
use backtrail_service::{Recording, Result, Service};
use leptos::prelude::*;

use super::transcript;
use crate::parts::elements::{button_link, styled_link};
use crate::parts::labels::{self, Tone, humanise};
use crate::urls;

/// Gives the URL that shows the step with a given number.
pub(super) type StepUrl<'a> = &'a dyn Fn(usize) -> String;

/// The parts of the header that need a server, and that a standalone page therefore lacks.
struct Controls {
    problem_link: fn(&Summary, &Finding) -> Option<AnyView>,
    parent_link: Option<AnyView>,
    actions: Option<AnyView>,
    /// Shown if the run is waiting for a person.
    decide_link: Option<AnyView>,
}

pub(super) fn served(
    service: &Service,
    recording: &Recording,
    step_url: StepUrl,
) -> Result<AnyView> {
    let run = &recording.run;
    let can_be_decided =
        !run.summary.outcome.is_final() && service.has_journal(run.summary.trace_id);
    let controls = Controls {
        problem_link,
        parent_link: run.summary.parent.as_ref().map(parent_link),
        actions: Some(actions::view(service, &run.summary)?),
        decide_link: can_be_decided.then(|| button_link("/waiting".to_owned(), "Decide")),
    };
    let notes = service.notes(recording)?;
    Ok(view(run, &notes, controls, step_url))
}

pub(super) fn standalone(run: &Run, notes: &[Note]) -> AnyView {
    let controls = Controls {
        problem_link: |_, _| None,
        parent_link: None,
        actions: None,
        decide_link: None,
    };
    view(run, notes, controls, &transcript::step_anchor)
}

fn view(run: &Run, notes: &[Note], controls: Controls, step_url: StepUrl) -> AnyView {
    let summary = &run.summary;
    let task = summary.task.as_deref().unwrap_or_default();
    view! {
        <header class="run-head" id="head" data-live>
            <div class="title">
                <h1>{text::excerpt(&summary.name, 80)}</h1>
                {labels::outcome(summary)}
                {stop_reason_chip(summary)}
                {controls.parent_link}
                <p class="task">{text::excerpt(task, 300)}</p>
                {controls.actions}
            </div>
            {notices::view(summary, notes, controls.decide_link, controls.problem_link, step_url)}
            {figures::view(run, step_url)}
        </header>
    }
    .into_any()
}

/// Left out when it would only repeat the outcome.
fn stop_reason_chip(run: &Summary) -> Option<AnyView> {
    let reason = run.stop_reason.as_deref()?;
    if reason == run.outcome.as_str() {
        return None;
    }
    Some(labels::chip(Tone::Plain, humanise(reason)))
}

fn parent_link(parent: &RunLink) -> AnyView {
    let kind = humanise(parent.kind.as_str());
    let id = parent.trace_id.short();
    let label = match parent.at_step {
        Some(step) => format!("{kind} of {id} at step {step}"),
        None => format!("{kind} of {id}"),
    };
    styled_link(urls::run(parent.trace_id), "chip info", label)
}

/// A replay or a fork belongs to no problem.
fn problem_link(run: &Summary, finding: &Finding) -> Option<AnyView> {
    let url = urls::problem(&Cause::of(run, finding).problem_id);
    run.parent
        .is_none()
        .then(|| styled_link(url, "button quiet", "Runs like this"))
}

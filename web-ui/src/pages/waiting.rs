//! Calls of harness runs that wait for a person.

use std::path::Path;

use axum::response::Response;
use backtrail_domain::{Summary, text};
use backtrail_service::jobs::Pending;
use backtrail_service::{Result, Service};
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::content::Clip;
use crate::parts::elements::{command, empty_state, form_status, list};
use crate::parts::labels;
use crate::parts::layout::{self, Section};
use crate::urls;

pub(super) fn page(service: &Service, _: &Params) -> Result<Response> {
    let waiting = service.waiting_runs()?;
    let mut cards = Vec::new();
    for run in waiting.here {
        if run.pending.is_empty() {
            cards.push(resume_card(&run.summary, service.data_folder()));
        }
        for call in &run.pending {
            cards.push(decision_card(&run.summary, call));
        }
    }

    cards.extend(waiting.elsewhere.iter().map(elsewhere_card));

    let nothing = cards.is_empty().then(|| {
        empty_state(
            "Nothing is waiting",
            "Calls that need approval, and effects that may or may not have happened, appear here.",
        )
    });
    // `waiting.js` keeps this up to date in its own way, so that no card ever moves.
    let content = view! {
        <div class="page narrow waiting" id="waiting" data-live="cards">
            <h1>"Waiting for you"</h1>
            {list(cards)}
            {nothing}
        </div>
    };
    Ok(layout::section_page(Section::Waiting, content.into_any()))
}

/// What a person is asked about a pending call.
struct Question {
    title: &'static str,
    advice: String,
    /// The label of the free-text field that goes with the decision.
    text_label: &'static str,
    buttons: [AnyView; 2],
}

impl Question {
    fn approval() -> Self {
        Self {
            title: "Approve",
            advice: "Approval holds for exactly these arguments.".to_owned(),
            text_label: "Reason, if you deny it",
            buttons: [
                decision_button("approve", "Approve", "primary"),
                decision_button("deny", "Deny", ""),
            ],
        }
    }

    fn uncertain_effect(idempotency_key: &str) -> Self {
        Self {
            title: "Did this happen",
            advice: format!(
                "It was started and left no outcome. Check with its receiver; \
                 the idempotency key was {idempotency_key}."
            ),
            text_label: "Its result, if it happened",
            buttons: [
                decision_button("happened", "It happened", "primary"),
                decision_button("not_happened", "It did not: run it", ""),
            ],
        }
    }
}

fn decision_button(decision: &'static str, label: &'static str, class: &'static str) -> AnyView {
    view! { <button class=class name="decision" value=decision>{label}</button> }.into_any()
}

fn decision_card(run: &Summary, call: &Pending) -> AnyView {
    let question = match &call.idempotency_key {
        Some(key) => Question::uncertain_effect(key),
        None => Question::approval(),
    };
    // Naming the call by its digest ties an approval to the arguments that were shown.
    let call_id = call.digest.as_ref().unwrap_or(&call.call).clone();
    let key = format!("{} {call_id}", run.trace_id);
    let call_in_words = format!(
        "{} {}",
        call.tool,
        text::excerpt(&call.arguments.to_string(), 80)
    );
    let endpoint = format!("POST /api/runs/{}/decision", run.trace_id);
    view! {
        <form class="card" data-card=key data-call=call_in_words data-api=endpoint data-then="decided" data-no-enter>
            <header>
                <h2>{question.title}": "<code>{call.tool.clone()}</code>"?"</h2>
                {labels::outcome(run)}
            </header>
            {run_line(run)}
            {Clip::NEVER.json(&call.arguments)}
            <p class="muted">{question.advice}</p>
            <input type="hidden" name="call" value=call_id/>
            <div class="filters">
                <label class="field search">
                    <span>{question.text_label}</span>
                    <input name="text" autocomplete="off"/>
                </label>
                {list(question.buttons)}
            </div>
            {form_status()}
        </form>
    }
    .into_any()
}

/// For a run whose calls are all decided, but which this server cannot resume.
fn resume_card(run: &Summary, data_folder: Option<&Path>) -> AnyView {
    let mut resume_command = format!("backtrail resume {}", run.trace_id.short());
    if let Some(folder) = data_folder {
        resume_command += &format!(
            " --data '{}'",
            folder.display().to_string().replace('\'', r"'\''")
        );
    }
    view! {
        <section class="card" data-card=format!("{} resume", run.trace_id)>
            <h2>"Decided, and ready to go on"</h2>
            {run_line(run)}
            <p>
                "This server has not resumed the run, so do it yourself. Add --allow-changed-agent \
                 if its agent file has changed since it began."
            </p>
            {command(resume_command)}
            {form_status()}
        </section>
    }
    .into_any()
}

/// An empty page would tell an approver on the wrong node that all is done.
fn elsewhere_card(run: &Summary) -> AnyView {
    view! {
        <section class="card" data-card=format!("{} elsewhere", run.trace_id)>
            <header>
                <h2>"Waiting on another machine"</h2>
                {labels::outcome(run)}
            </header>
            {run_line(run)}
            <p>"This server does not have the run's journal. Decide it where the run was started."</p>
            {form_status()}
        </section>
    }
    .into_any()
}

fn run_line(run: &Summary) -> AnyView {
    let task = text::excerpt(run.task.as_deref().unwrap_or_default(), 120);
    view! {
        <p class="muted">
            <a href=urls::run(run.trace_id) data-item>{text::excerpt(&run.name, 60)}</a>
            {format!(" · {task} · ")}
            {labels::time(run.start_unix_ms)}
        </p>
    }
    .into_any()
}

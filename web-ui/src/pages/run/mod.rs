//! A run's pages, and the fragments that their scripts ask for.

mod debugger;
mod detail;
mod frame;
mod header;
mod item;
mod loops;
mod outline;
mod prompt;
mod search;
mod timeline;
mod transcript;
mod tree;
mod turns;

use axum::response::{Html, IntoResponse, Response};
use backtrail_domain::{Note, Prompt};
use backtrail_service::{Recording, Result, Service};
use leptos::prelude::*;

use self::frame::Tab;
pub(crate) use self::outline::Outline;
use self::transcript::Transcript;
use self::tree::Tree;
use crate::params::Params;
use crate::parts::content::Clip;
use crate::parts::elements::list;
use crate::parts::{layout, media};

/// Tells `selection.js` which item a detail fragment is about, since the URL may not name one.
const SELECTED_HEADER: &str = "backtrail-selected";

/// The span tree or the transcript, beside the details of the selected item.
pub(super) fn page(service: &Service, outline: &Outline, params: &Params) -> Result<Response> {
    let recording = &*outline.recording;
    let selected = outline.selected(params)?;
    let notes = service.notes(recording)?;

    let tab = match params.get("view") {
        Some("transcript") => Tab::Transcript,
        _ => Tab::SpanTree,
    };
    let main_pane = if tab == Tab::Transcript {
        Transcript::served(recording, params, selected.step_number()).pane()
    } else {
        Tree::new(outline, params, selected).pane()
    };
    let body = view! {
        <div class="panes">
            <div class="pane">{main_pane}</div>
            {frame::divider()}
            <aside class="pane detail" id="detail" tabindex="0" aria-label="Details" data-live data-selected=selected.query(&recording.run)>
                {detail::view(recording, params, selected, &notes)}
            </aside>
        </div>
    };
    frame::page(service, &outline.recording, params, tab, body.into_any())
}

pub(super) fn debugger_page(
    service: &Service,
    outline: &Outline,
    params: &Params,
) -> Result<Response> {
    let body = debugger::view(service, outline, params)?;
    frame::page(service, &outline.recording, params, Tab::Debugger, body)
}

/// A window of the span tree's rows.
pub(super) fn rows_fragment(_: &Service, outline: &Outline, params: &Params) -> Result<Response> {
    let selected = outline.selected(params)?;
    let first_row = params.number("from")?;
    let rows = Tree::new(outline, params, selected).window(first_row);
    Ok(Html(rows.to_html()).into_response())
}

/// The content of the detail pane.
pub(super) fn detail_fragment(
    service: &Service,
    outline: &Outline,
    params: &Params,
) -> Result<Response> {
    let selected = outline.selected(params)?;
    let notes = service.notes(&outline.recording)?;
    let details = detail::view(&outline.recording, params, selected, &notes);
    let headers = [(SELECTED_HEADER, selected.query(&outline.recording.run))];
    Ok((headers, Html(details.to_html())).into_response())
}

pub(super) fn image(_: &Service, outline: &Outline, params: &Params) -> Result<Response> {
    media::image(&outline.recording, params)
}

/// One file that shows the run with no server.
pub fn standalone_page(recording: &Recording, notes: &[Note]) -> String {
    let run = &recording.run;
    let content = view! {
        <div class="page saved">
            {header::standalone(run, notes)}
            <div class="transcript">
                {initial_instructions(recording)}
                {Transcript::standalone(recording).view()}
            </div>
        </div>
    };
    layout::self_contained(&run.summary.name, content.into_any())
}

/// A standalone page has no detail pane, which is where a served page shows the instructions.
fn initial_instructions(recording: &Recording) -> AnyView {
    let steps = &recording.run.steps;
    let prompt = match steps.iter().find(|step| step.model().is_some()) {
        Some(first_model_step) => recording.prompt(first_model_step),
        None => Prompt::default(),
    };
    let (instructions, _) = prompt.split_instructions();
    let messages = instructions
        .iter()
        .map(|message| Clip::NEVER.message(None, message));
    list(messages)
}

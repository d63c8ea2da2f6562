//! What a run's pages have in common: the header, the tabs and the search box.

use axum::response::Response;
use backtrail_domain::TraceId;
use backtrail_service::{Recording, Result, Service};
use leptos::prelude::*;

use super::header;
use super::item::with_step;
use crate::params::Params;
use crate::parts::elements::list;
use crate::parts::forms;
use crate::parts::layout::{self, Section};
use crate::urls;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    SpanTree,
    Transcript,
    Debugger,
}

impl Tab {
    const ALL: [Self; 3] = [Self::SpanTree, Self::Transcript, Self::Debugger];

    fn label(self) -> &'static str {
        match self {
            Self::SpanTree => "Span tree",
            Self::Transcript => "Transcript",
            Self::Debugger => "Debugger",
        }
    }

    fn path(self, run: TraceId) -> String {
        match self {
            Self::SpanTree | Self::Transcript => urls::run(run),
            Self::Debugger => urls::debugger(run),
        }
    }

    /// Opens this tab on whatever is selected now.
    fn url(self, run: TraceId, params: &Params) -> String {
        let mut selection = params.only(&["step", "step_id", "span"]);
        if self == Self::Transcript {
            selection = selection.with("view", "transcript");
        }
        selection.to_url(&self.path(run))
    }
}

pub(super) fn page(
    service: &Service,
    recording: &Recording,
    params: &Params,
    tab: Tab,
    body: AnyView,
) -> Result<Response> {
    let run = &recording.run;
    let id = run.summary.trace_id;
    let path = tab.path(id);
    let step_url = |step: usize| with_step(&params.only(&["view"]), run, step).to_url(&path);
    let header = header::served(service, recording, &step_url)?;
    let search_form = (tab != Tab::Debugger).then(|| search_form(id, params));

    let content = view! {
        <div class="run" data-run=id.to_string()>
            {header}
            <div class="tabs">
                <nav aria-label="Views">{tab_links(id, params, tab)}</nav>
                {search_form}
            </div>
            {body}
        </div>
    };
    let title = &run.summary.name;
    Ok(layout::page(title, Some(Section::Runs), content.into_any()))
}

fn tab_links(run: TraceId, params: &Params, current: Tab) -> AnyView {
    list(Tab::ALL.map(|tab| {
        let aria_current = (tab == current).then_some("page");
        view! {
            <a href=tab.url(run, params) aria-current=aria_current data-keeps-selection>
                {tab.label()}
            </a>
        }
        .into_any()
    }))
}

fn search_form(run: TraceId, params: &Params) -> AnyView {
    view! {
        <form action=urls::run(run) role="search">
            {forms::hidden_field("view", params)}
            <input
                type="search"
                name="q"
                value=params.text("q")
                placeholder="Search this run"
                aria-label="Search this run"
                data-search
            />
        </form>
    }
    .into_any()
}

/// Between two panes. `panes.js` lets the reader move it.
pub(super) fn divider() -> AnyView {
    view! {
        <div class="divider" role="separator" tabindex="0" aria-label="Width of the panes" aria-orientation="vertical" aria-valuenow="58"></div>
    }
    .into_any()
}

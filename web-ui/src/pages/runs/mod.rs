//! The list of runs.

mod columns;
mod filters;
mod table;

use axum::response::{Html, IntoResponse, Response};
use backtrail_domain::{Page, RunQuery, Stats, Summary, text};
use backtrail_service::{Error, Result, Service};
use leptos::prelude::*;

pub(super) use self::table::examples;
use super::welcome::{self, Senders};
use crate::params::Params;
use crate::parts::elements::{button_link, link};
use crate::parts::layout::{self, Section};
use crate::parts::picker::Picker;

pub(super) fn page(service: &Service, senders: Senders, params: &Params) -> Result<Response> {
    let query = params.run_query()?;
    let (mut page, stats) = service.list_with_stats(&query)?;
    if let Some(named) = run_named_in_search(service, params) {
        page.runs.retain(|run| run.trace_id != named.trace_id);
        page.runs.insert(0, named);
    }

    if stats.runs + stats.other_traces == 0 {
        return Ok(layout::section_page(Section::Runs, welcome::view(senders)));
    }

    let snippets = match params.get("q") {
        Some(text) => service.snippets(&page.runs, text)?,
        None => Vec::new(),
    };
    let tally = tally(service, &query, &page, stats, params)?;

    let content = view! {
        <div class="page">
            <h1 class="hidden">"Runs"</h1>
            {filters::view(params)}
            <div id="runs" data-live data-holds-still>
                {tally}
                {table::view(&page.runs, snippets, params)}
                {footer(&page, params)}
            </div>
        </div>
    };
    Ok(layout::section_page(Section::Runs, content.into_any()))
}

/// The run whose id, or the start of it, was typed into the search.
fn run_named_in_search(service: &Service, params: &Params) -> Option<Summary> {
    /// Fewer digits may well be a word or a number.
    const MIN_ID_DIGITS: usize = 8;

    let text = params.get("q")?.trim();
    if text.len() < MIN_ID_DIGITS || params.has("cursor") {
        return None;
    }
    service.summary(text).ok()
}

/// The values that a filter suggests.
pub(super) fn picker_options(service: &Service, params: &Params) -> Result<Response> {
    let Some(picker) = params.get("picker").and_then(Picker::named) else {
        return Err(Error::invalid(
            "there is no such filter",
            "open one on the list of runs",
        ));
    };
    Ok(Html(picker.options(service, params)?.to_html()).into_response())
}

/// How many runs match, and what the list leaves out.
fn tally(
    service: &Service,
    query: &RunQuery,
    page: &Page,
    stats: Stats,
    params: &Params,
) -> Result<AnyView> {
    let is_whole = page.next.is_none() && !params.has("cursor");
    // A search stops at a page of runs. To count them all, it may have to read every run.
    let matches = if is_whole {
        text::count(page.runs.len(), "run").into_any()
    } else if query.asks_about_content() && !params.has("count") {
        link(
            params.with("count", "true").to_url("/"),
            "More than a page of runs: count them",
        )
    } else {
        let mut from_the_start = query.clone();
        from_the_start.after = None;
        text::count(service.count(&from_the_start)? as usize, "run").into_any()
    };

    let tally = view! {
        <p class="tally">
            <strong>{matches}</strong>
            <span class="muted">{format!("of {} stored", text::number(stats.runs))}</span>
            {reruns_link(service, params)?}
            {other_traces_link(stats, params)}
        </p>
    };
    Ok(tally.into_any())
}

/// Offers the replays and forks, which the list leaves out by default.
fn reruns_link(service: &Service, params: &Params) -> Result<Option<AnyView>> {
    if params.asks_for_reruns() {
        return Ok(None);
    }
    let reruns = params
        .without("cursor")
        .with("origin", "replay")
        .and("origin", "fork");
    let count = service.count(&reruns.run_query()?.without_content_filters())?;
    let url = reruns.and("origin", "original").to_url("/");
    Ok((count > 0).then(|| link(url, "Show replays and forks")))
}

fn footer(page: &Page, params: &Params) -> AnyView {
    let first_page_link = params
        .has("cursor")
        .then(|| button_link(params.without("cursor").to_url("/"), "First page"));
    let next_page_link = page
        .next
        .as_ref()
        .map(|cursor| button_link(params.with("cursor", cursor).to_url("/"), "Next page"));
    view! {
        <footer class="paging">
            {first_page_link}
            {next_page_link}
        </footer>
    }
    .into_any()
}

/// Offers the traces with no GenAI span, which the list leaves out by default.
fn other_traces_link(stats: Stats, params: &Params) -> Option<AnyView> {
    if stats.other_traces == 0 || params.has("all") {
        return None;
    }
    let url = params.without("cursor").with("all", "true").to_url("/");
    let traces = text::count(stats.other_traces as usize, "trace");
    Some(link(url, format!("Show {traces} with no agent")))
}

//! The list of problems.

use axum::response::Response;
use backtrail_domain::text;
use backtrail_service::problems::{Problem, ProblemFilter, Problems};
use backtrail_service::{Result, Service};
use leptos::prelude::*;

use super::{kind_chip, period_url, status_chip};
use crate::params::Params;
use crate::parts::chart::TimeAxis;
use crate::parts::elements::{button_link, empty_state, list};
use crate::parts::forms::{self, Choice};
use crate::parts::labels;
use crate::parts::layout::{self, Section};
use crate::parts::sparkline::{Bar, Colour, Layer, sparkline};
use crate::urls;

/// Each row has a chart, so a page of hundreds would be slow.
const FIRST_ROWS: usize = 50;

pub(crate) fn page(service: &Service, params: &Params) -> Result<Response> {
    let scope = params.only(&forms::SCOPE);
    let wanted = ProblemFilter {
        status: Some(params.get("status").unwrap_or("unresolved").to_owned()),
    };
    let mut listed = service.problems(&scope.run_query()?, &wanted)?;
    let is_cut = listed.problems.len() > FIRST_ROWS && !params.has("whole");
    let rest_link = is_cut.then(|| {
        button_link(
            params.with("whole", "true").to_url("/problems"),
            "Show more",
        )
    });
    if is_cut {
        listed.problems.truncate(FIRST_ROWS);
    }

    let statuses = vec![
        Choice::new("", "Unresolved"),
        Choice::new("regressed", "Regressed"),
        Choice::new("resolved", "Resolved"),
        Choice::new("muted", "Muted"),
        Choice::new("all", "Any status"),
    ];
    let content = view! {
        <div class="page">
            <header class="titled">
                <h1>"Problems"</h1>
                {forms::scope_form("/problems", params, Some(forms::select("Status", "status", statuses, params)))}
            </header>
            <div id="problems" data-live data-holds-still>
                {table(&listed, &scope)}
                <footer class="paging">{rest_link}</footer>
            </div>
        </div>
    };
    Ok(layout::section_page(Section::Problems, content.into_any()))
}

fn table(listed: &Problems, scope: &Params) -> AnyView {
    if listed.problems.is_empty() {
        return empty_state(
            "No problems here",
            "Crashes, stalls and other findings appear here, grouped by their cause.",
        );
    }
    let trends = listed.problems.iter().flat_map(|problem| &problem.trend);
    let axis = TimeAxis::covering(trends.map(|(start_ms, _)| *start_ms), listed.bucket_ms);
    let rows = listed.problems.iter().map(|problem| {
        row(
            problem,
            trend(problem, axis, listed.bucket_ms, scope),
            scope,
        )
    });
    let rest = (listed.total > listed.problems.len()).then(|| {
        view! { <p class="tally muted">{format!("There are {} in all.", listed.total)}</p> }
    });

    view! {
        <table class="runs problems">
            <thead>
                <tr>
                    <th>"Problem"</th>
                    <th class="of-trend">"Trend"</th>
                    <th class="number">"Runs"</th>
                    <th class="number of-duration">"Users"</th>
                    <th class="number">"Wasted"</th>
                    <th class="words of-version">"Versions"</th>
                    <th class="number of-started of-tokens">"First seen"</th>
                    <th class="number of-started">"Last seen"</th>
                </tr>
            </thead>
            <tbody>{list(rows)}</tbody>
        </table>
        {rest}
    }
    .into_any()
}

fn row(problem: &Problem, trend: AnyView, scope: &Params) -> AnyView {
    view! {
        <tr>
            <td class="subject">
                <a href=scope.to_url(&urls::problem(&problem.id)) id=format!("problem-{}", problem.id) data-item>
                    {kind_chip(problem)}
                    {status_chip(problem)}
                    <span>{problem.title.clone()}</span>
                </a>
            </td>
            <td class="of-trend">{trend}</td>
            <td class="number" data-unit=if problem.runs == 1 { "run" } else { "runs" }>{text::number(problem.runs)}</td>
            <td class="number of-duration">{(problem.users > 0).then(|| text::number(problem.users))}</td>
            <td class="number">{(problem.wasted_usd > 0.0).then(|| text::money(Some(problem.wasted_usd)))}</td>
            <td class="words of-version">{text::excerpt(&problem.versions.join(", "), 80)}</td>
            <td class="number of-started of-tokens">{labels::time(problem.first_seen_unix_ms)}</td>
            <td class="number of-started">{labels::time(problem.last_seen_unix_ms)}</td>
        </tr>
    }
    .into_any()
}

fn trend(problem: &Problem, axis: TimeAxis, bucket_ms: u64, scope: &Params) -> AnyView {
    let bars = problem.trend.iter().map(|&(start_ms, runs)| Bar {
        slot: axis.slot_of(start_ms) as usize,
        layers: vec![Layer::new(runs as f64, Colour::Bad)],
        label: text::count(runs as usize, "run"),
        time_ms: Some(start_ms),
        url: period_url(problem, scope, start_ms, bucket_ms),
    });
    sparkline("Trend", axis.slots as usize, bars.collect())
}

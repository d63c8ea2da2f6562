//! One problem: whom it hit, where it comes from, and the way to its test.

use axum::response::Response;
use backtrail_domain::text;
use backtrail_service::problems::{Problem, ProblemDetail, Status};
use backtrail_service::{Result, Service, describe};
use leptos::prelude::*;

use super::{kind_chip, period_url, status_chip};
use crate::pages::runs;
use crate::params::Params;
use crate::parts::chart::{Period, Unit, time_chart};
use crate::parts::elements::{button_link, command, figure, link, list};
use crate::parts::layout::{self, Section};
use crate::parts::sparkline::{Colour, Layer};
use crate::parts::steps::frames;
use crate::parts::{forms, labels};
use crate::urls::{self, PLACEHOLDER_ORIGIN};

const MAX_NAMES_SHOWN: usize = 6;

pub(crate) fn page(service: &Service, name: &str, params: &Params) -> Result<Response> {
    let scope = params.only(&forms::SCOPE);
    let detail = service.problem(name, &scope.run_query()?)?;
    let problem = &detail.problem;
    let its_runs = scope.with("problem", &problem.id);
    let whole_link = (!scope.is_empty()).then(|| {
        view! { <p class="muted">"These figures are for the filtered runs. "{link(urls::problem(&problem.id), "Show all")}</p> }
    });

    let content = view! {
        <div class="page problem">
            <header id="problem-head" data-live>
                <h1>{problem.title.clone()}</h1>
                <div class="chips">{kind_chip(problem)}{status_chip(problem)}{triage_forms(problem)}</div>
                {figures(problem)}
                {whole_link}
            </header>
            {next_steps(&detail)}
            <div class="tiles" id="problem-reach" data-live>
                <section class="card tile">
                    <h2>"Runs over time"</h2>
                    {trend(&detail, &scope)}
                </section>
                {counts("Versions and environments", [("version", &detail.by_version), ("environment", &detail.by_environment)], &its_runs)}
                {counts("Users", [("user_id", &detail.by_user)], &its_runs)}
            </div>
            <div id="problem-runs" data-live data-holds-still>
                {runs::examples(&detail.examples)}
                <footer class="paging">{button_link(its_runs.to_url("/"), format!("All {}", text::count(problem.runs as usize, "run")))}</footer>
            </div>
        </div>
    };
    Ok(layout::page(
        &problem.title,
        Some(Section::Problems),
        content.into_any(),
    ))
}

fn figures(problem: &Problem) -> AnyView {
    view! {
        <dl class="figures">
            {figure("Runs", text::number(problem.runs))}
            {(problem.users > 0).then(|| figure("Users hit", text::number(problem.users)))}
            {figure("Wasted", text::money(Some(problem.wasted_usd)))}
            {figure("First seen", labels::time(problem.first_seen_unix_ms))}
            {figure("Last seen", labels::time(problem.last_seen_unix_ms))}
            {figure("Problem", view! { <code>{problem.id.clone()}</code> })}
        </dl>
    }
    .into_any()
}

/// The same three buttons in every state, so that a second click cannot land on another.
fn triage_forms(problem: &Problem) -> AnyView {
    let choices = [
        ("Resolve", Status::Resolved),
        ("Mute", Status::Muted),
        ("Reopen", Status::Open),
    ];
    let forms = choices.map(|(label, status)| {
        view! {
            <form data-api=format!("PUT /api/problems/{}/status", problem.id) data-then="saved">
                <input type="hidden" name="status" value=status.to_string()/>
                <button disabled=problem.status == status>{label}</button>
            </form>
        }
        .into_any()
    });
    view! { <div class="triage">{list(forms)}</div> }.into_any()
}

fn next_steps(detail: &ProblemDetail) -> AnyView {
    let commands = match detail.run_to_test() {
        Some(run) => {
            let url = format!("{PLACEHOLDER_ORIGIN}{}", urls::run(run.trace_id.short()));
            view! {
                <p class="muted">"A test that is red until this is fixed:"</p>
                {command(describe::test_command(run, &url))}
                <p class="muted">"The step to blame, found by forking with the live model:"</p>
                {command(describe::blame_command(run, &url))}
            }
            .into_any()
        }
        None => {
            let hint = detail
                .examples
                .first()
                .and_then(|run| run.replay.hint.clone())
                .unwrap_or_default();
            view! { <p class="notice warn">{format!("Its newest runs cannot be replayed. To record them: {hint}.")}</p> }.into_any()
        }
    };
    let finding = &detail.finding;
    let at_onset = Params::default().with(
        "step",
        finding
            .onset
            .map(|step| step.to_string())
            .unwrap_or_default(),
    );

    view! {
        <div class="sides">
            <section class="card">
                <h2>"In the latest run"</h2>
                <p>{finding.message.clone()}" "{link(at_onset.to_url(&urls::run(detail.problem.latest_run)), "Open\u{a0}it")}</p>
                {frames(finding)}
            </section>
            <section class="card" data-with-origin>
                <h2>"Make a test"</h2>
                {commands}
            </section>
        </div>
    }
    .into_any()
}

fn trend(detail: &ProblemDetail, scope: &Params) -> AnyView {
    let periods = detail.problem.trend.iter().map(|&(start_ms, runs)| Period {
        start_ms,
        layers: vec![Layer::new(runs as f64, Colour::Bad)],
        label: text::count(runs as usize, "run"),
        url: period_url(&detail.problem, scope, start_ms, detail.bucket_ms),
    });
    time_chart(
        "Runs over time",
        Unit::Runs,
        detail.bucket_ms,
        periods.collect(),
    )
}

/// Each list comes with the filter that takes its names.
fn counts<const LISTS: usize>(
    title: &'static str,
    lists: [(&str, &Vec<(String, u64)>); LISTS],
    its_runs: &Params,
) -> AnyView {
    let mut rows = Vec::new();
    for (filter, counts) in lists {
        rows.extend(counts.iter().take(MAX_NAMES_SHOWN).map(|(name, runs)| {
            view! {
                <a href=its_runs.with(filter, name).to_url("/")>
                    <span>{text::excerpt(name, 60)}</span>
                    <span class="muted">{text::count(*runs as usize, "run")}</span>
                </a>
            }
            .into_any()
        }));
    }
    let none = rows
        .is_empty()
        .then(|| view! { <p class="muted">"The traces do not say."</p> });
    view! {
        <section class="card tile counts">
            <h2>{title}</h2>
            {list(rows)}
            {none}
        </section>
    }
    .into_any()
}

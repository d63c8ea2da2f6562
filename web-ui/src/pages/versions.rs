//! Two versions of an agent side by side.

use axum::response::Response;
use backtrail_domain::{Facet, text};
use backtrail_service::versions::{Comparison, ProblemChange, TwoVersions};
use backtrail_service::{ErrorKind, Result, Service};
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::elements::{link, list};
use crate::parts::forms::{self, Choice};
use crate::parts::labels::{self, Tone, humanise};
use crate::parts::layout::{self, Section};
use crate::parts::picker::Picker;
use crate::urls;

pub(super) fn page(service: &Service, params: &Params) -> Result<Response> {
    let scope = params.only(&["since", "agent", "service", "environment"]);
    let query = scope.run_query()?;
    let wanted = TwoVersions {
        a: params.get("a").map(str::to_owned),
        b: params.get("b").map(str::to_owned),
    };

    let (shown, body) = match service.compare_versions(&wanted, &query) {
        Ok(comparison) => (
            params
                .with("a", &comparison.a.version)
                .with("b", &comparison.b.version),
            tables(&comparison, &scope),
        ),
        Err(error) if error.kind == ErrorKind::NotFound => {
            let advice = view! {
                <div class="empty">
                    <h2>{humanise(&error.cause)}</h2>
                    <p>{error.hint}</p>
                </div>
            };
            (params.clone(), advice.into_any())
        }
        Err(error) => return Err(error),
    };

    let versions = service.versions(&query)?;
    let choices = || {
        versions
            .iter()
            .map(|version| Choice::new(version, text::excerpt(version, 40)))
            .collect()
    };
    let pickers = [Facet::Agent, Facet::Service, Facet::Environment]
        .map(|facet| Picker::Of(facet).view(params));
    let content = view! {
        <div class="page versions">
            <header class="titled">
                <h1>"Versions"</h1>
                <form class="filters compact" action="/versions" autocomplete="off" data-auto-submit>
                    {forms::select("Earlier version", "a", choices(), &shown)}
                    <span class="muted">"against"</span>
                    {forms::select("Later version", "b", choices(), &shown)}
                    {forms::period_select(params)}
                    {list(pickers)}
                </form>
            </header>
            {body}
        </div>
    };
    Ok(layout::section_page(Section::Versions, content.into_any()))
}

fn tables(comparison: &Comparison, scope: &Params) -> AnyView {
    let figures = comparison.rows().into_iter().map(|row| {
        view! { <tr><td>{row.label}</td><td class="number">{row.a}</td><td class="number">{row.b}</td></tr> }.into_any()
    });
    let problems = comparison
        .problems
        .iter()
        .map(|change| problem_row(change, comparison, scope));
    view! {
        <p class="muted">{format!("Agents with both versions: {}", text::excerpt(&comparison.agents.join(", "), 300))}</p>
        {table("Runs", comparison, scope, list(figures))}
        {(!comparison.problems.is_empty()).then(|| table("Problems", comparison, scope, list(problems)))}
    }
    .into_any()
}

fn table(title: &'static str, comparison: &Comparison, scope: &Params, rows: AnyView) -> AnyView {
    let heading = |version: &str| {
        link(
            scope.with("version", version).to_url("/"),
            text::excerpt(version, 24),
        )
    };
    view! {
        <section class="card">
            <table>
                <thead>
                    <tr>
                        <th><h2>{title}</h2></th>
                        <th class="number">{heading(&comparison.a.version)}</th>
                        <th class="number">{heading(&comparison.b.version)}</th>
                    </tr>
                </thead>
                <tbody>{rows}</tbody>
            </table>
        </section>
    }
    .into_any()
}

fn problem_row(change: &ProblemChange, comparison: &Comparison, scope: &Params) -> AnyView {
    let chip = match (change.runs_of_a, change.runs_of_b) {
        (0, _) => Some(labels::chip(Tone::Bad, "New")),
        (_, 0) => Some(labels::chip(Tone::Good, "Not seen")),
        _ => None,
    };
    view! {
        <tr>
            <td>{link(scope.to_url(&urls::problem(&change.id)), change.title.clone())}" "{chip}</td>
            <td class="number">{comparison.a.share(change.runs_of_a)}</td>
            <td class="number">{comparison.b.share(change.runs_of_b)}</td>
        </tr>
    }
    .into_any()
}

//! Tables that break the runs down by agent, and their calls by model and tool.

use backtrail_domain::{CallTotals, Overview, Tally, text};
use leptos::prelude::*;

use super::measure::Measure;
use crate::params::Params;
use crate::parts::elements::{link, list, styled_link};
use crate::parts::labels;

/// A longer table has a link to the rest.
const FIRST_ROWS: usize = 12;
const AGENT_MEASURES: [Measure; 6] = [
    Measure::Runs,
    Measure::Errors,
    Measure::Stalls,
    Measure::CapHits,
    Measure::Cost,
    Measure::StallCost,
];

struct Table {
    title: &'static str,
    headings: Vec<&'static str>,
    rows: Vec<AnyView>,
}

pub(super) fn view(overview: &Overview, scope: &Params, params: &Params) -> AnyView {
    let agents = Table {
        title: "Agents",
        headings: AGENT_MEASURES.map(Measure::label).to_vec(),
        rows: overview
            .agents
            .iter()
            .map(|(name, tally)| agent_row(name, tally, scope))
            .collect(),
    };
    let models = Table {
        title: "Models",
        headings: vec!["Calls", "Failed", "Tokens", "Cost"],
        rows: overview
            .model_calls
            .iter()
            .map(|calls| model_row(calls, scope))
            .collect(),
    };
    let tools = Table {
        title: "Tools",
        headings: vec!["Calls", "Failed", "Failure rate"],
        rows: overview
            .tool_calls
            .iter()
            .map(|calls| tool_row(calls, scope))
            .collect(),
    };
    view! { <div class="rankings">{agents.view(params)}{models.view(params)}{tools.view(params)}</div> }.into_any()
}

impl Table {
    fn view(mut self, params: &Params) -> AnyView {
        let id = self.title.to_lowercase();
        let is_cut = self.rows.len() > FIRST_ROWS && !params.all("whole").contains(&id);
        let rest_link = is_cut.then(|| {
            let url = params.and("whole", &id).to_url("/overview");
            styled_link(
                format!("{url}#{id}"),
                "more",
                format!("Show all {}", self.rows.len()),
            )
        });
        if is_cut {
            self.rows.truncate(FIRST_ROWS);
        }

        let headings = self
            .headings
            .into_iter()
            .map(|heading| view! { <th class="number">{heading}</th> }.into_any());
        view! {
            <section class="card" id=id>
                <table>
                    <thead>
                        <tr>
                            <th><h2>{self.title}</h2></th>
                            {list(headings)}
                        </tr>
                    </thead>
                    <tbody>{list(self.rows)}</tbody>
                </table>
                {rest_link}
            </section>
        }
        .into_any()
    }
}

fn row(name: &str, runs: &Params, cells: impl IntoIterator<Item = AnyView>) -> AnyView {
    let cells = cells
        .into_iter()
        .map(|cell| view! { <td class="number">{cell}</td> }.into_any());
    view! {
        <tr>
            <td class="name"><a href=runs.to_url("/") data-item>{text::excerpt(name, 160)}</a></td>
            {list(cells)}
        </tr>
    }
    .into_any()
}

fn agent_row(name: &str, tally: &Tally, scope: &Params) -> AnyView {
    let runs = scope.with("agent", name);
    let cells = AGENT_MEASURES.map(|measure| {
        let class = if measure.counts_nothing(tally) {
            "muted"
        } else {
            ""
        };
        styled_link(
            measure.list_params(&runs).to_url("/"),
            class,
            measure.format(tally),
        )
    });
    row(name, &runs, cells)
}

fn model_row(totals: &CallTotals, scope: &Params) -> AnyView {
    let cost = labels::cost(totals.cost_usd, totals.unpriced, totals.calls);
    let cells = [
        text::number(totals.calls),
        text::number(totals.errors),
        text::number(totals.tokens),
        cost,
    ];
    row(
        &totals.name,
        &scope.with("model", &totals.name),
        cells.map(IntoAny::into_any),
    )
}

fn tool_row(totals: &CallTotals, scope: &Params) -> AnyView {
    let failures = match totals.errors {
        0 => "0".into_any(),
        errors => link(
            scope.with("failed_tool", &totals.name).to_url("/"),
            text::number(errors),
        ),
    };
    let rate = format!(
        "{:.1}%",
        100.0 * totals.errors as f64 / totals.calls.max(1) as f64
    );
    row(
        &totals.name,
        &scope.with("tool", &totals.name),
        [
            text::number(totals.calls).into_any(),
            failures,
            rate.into_any(),
        ],
    )
}

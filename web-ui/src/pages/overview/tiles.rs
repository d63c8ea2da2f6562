//! A tile for each measure, with its total and a chart of it over time.

use backtrail_domain::{Overview, Tally, text};
use leptos::prelude::*;

use super::measure::Measure;
use crate::params::Params;
use crate::parts::chart::{Period, Unit, time_chart};
use crate::parts::elements::{list, styled_link};
use crate::parts::labels;
use crate::parts::sparkline::{Colour, Layer};

pub(super) fn view(overview: &Overview, scope: &Params) -> AnyView {
    let tiles = Measure::CHARTED.map(|measure| tile(measure, overview, scope));
    view! { <div class="tiles">{list(tiles)}</div> }.into_any()
}

fn tile(measure: Measure, overview: &Overview, scope: &Params) -> AnyView {
    let list_params = measure.list_params(scope);
    let periods = overview.buckets.iter().map(|(start_ms, tally)| Period {
        start_ms: *start_ms,
        layers: layers(measure, tally),
        label: [
            format!("{}: {}", measure.label(), measure.format(tally)),
            remark(measure, tally),
        ]
        .join("\n"),
        url: list_params
            .with("since", start_ms)
            .with("until", start_ms + overview.bucket_ms)
            .to_url("/"),
    });
    let unit = match measure {
        Measure::Cost | Measure::StallCost => Unit::Dollars,
        Measure::Duration => Unit::Milliseconds,
        _ => Unit::Runs,
    };

    view! {
        <section class="card tile">
            <h2>{measure.label()}</h2>
            <p>
                {styled_link(list_params.to_url("/"), "big", measure.format(&overview.total))}
                <span class="muted">{remark(measure, &overview.total)}</span>
            </p>
            {time_chart(measure.label(), unit, overview.bucket_ms, periods.collect())}
        </section>
    }
    .into_any()
}

/// What puts a measure's value in proportion.
fn remark(measure: Measure, tally: &Tally) -> String {
    let share = |runs: u64| {
        format!(
            "{:.1}% of runs",
            100.0 * runs as f64 / tally.runs.max(1) as f64
        )
    };
    let priced_runs = tally.runs - tally.unpriced;
    match measure {
        Measure::Runs => format!("{} with findings", text::number(tally.flagged)),
        Measure::Errors => share(tally.errors),
        Measure::CapHits => share(tally.cap_hits),
        Measure::Stalls | Measure::StallCost => {
            format!("{} lost to them", text::money(Some(tally.stall_cost_usd)))
        }
        Measure::Cost if priced_runs == 0 => String::new(),
        Measure::Cost => format!(
            "{} a run",
            text::money(Some(tally.cost_usd / priced_runs as f64))
        ),
        Measure::Duration => format!("median {}", labels::milliseconds(tally.median_ms)),
    }
}

fn layers(measure: Measure, tally: &Tally) -> Vec<Layer> {
    match measure {
        Measure::Runs => vec![Layer::new(tally.runs as f64, Colour::Model)],
        Measure::Errors => vec![Layer::new(tally.errors as f64, Colour::Bad)],
        Measure::Stalls => vec![Layer::new(tally.stalls as f64, Colour::Bad)],
        Measure::CapHits => vec![Layer::new(tally.cap_hits as f64, Colour::Warn)],
        Measure::Cost => vec![Layer::new(tally.cost_usd, Colour::Tool)],
        Measure::StallCost => vec![Layer::new(tally.stall_cost_usd, Colour::Bad)],
        Measure::Duration => {
            let median_to_p95_ms = tally.p95_ms.saturating_sub(tally.median_ms);
            vec![
                Layer::new(tally.median_ms as f64, Colour::Model),
                Layer::new(median_to_p95_ms as f64, Colour::Faint),
            ]
        }
    }
}

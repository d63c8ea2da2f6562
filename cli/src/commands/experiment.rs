//! What `blame` and `fork --samples` share: their flags, and how they tell of their forks.

use backtrail_domain::text;
use backtrail_service::experiment::{Evidence, Expect, Experiment, Spending};
use clap::Args;

use super::fork::read_text;
use crate::error::{Error, Result};
use crate::output::tell;

const MAX_NOTES: usize = 8;

#[derive(Args)]
pub(super) struct ExperimentOptions {
    /// What it is to end well, as in a test: 'answer_contains = "refunded"', or @FILE
    /// [default: outcome ok, and no finding of the kinds that the run has]
    #[arg(long, value_name = "TOML")]
    expect: Option<String>,
    /// Start no fork that is expected to take the total past this [default: 5]
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    max_cost: Option<f64>,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
}

fn parse_dollars(amount: &str) -> std::result::Result<f64, &'static str> {
    let usd = amount.trim_start_matches('$').parse::<f64>();
    usd.ok()
        .filter(|usd| *usd > 0.0)
        .ok_or("give an amount of dollars above 0, such as 2.50")
}

impl ExperimentOptions {
    pub(super) fn is_any_given(&self) -> bool {
        self.json || self.expect.is_some() || self.max_cost.is_some()
    }

    pub(super) fn max_cost_usd(&self) -> f64 {
        const DEFAULT_USD: f64 = 5.0;
        self.max_cost.unwrap_or(DEFAULT_USD)
    }

    pub(super) fn expect(&self) -> Result<Option<Expect>> {
        let Some(argument) = &self.expect else {
            return Ok(None);
        };
        let expect = read_text(argument)?.parse().map_err(|cause| {
            Error::new(
                format!("--expect cannot be read: {cause}"),
                "write it as --expect 'answer_contains = \"refunded\"'",
            )
        })?;
        Ok(Some(expect))
    }
}

/// `earliest_step` is that of the costliest fork.
pub(super) fn tell_budget(experiment: &Experiment, forks: usize, earliest_step: usize) {
    let forks_in_words = text::count(forks, "fork");
    let limit = text::money(Some(experiment.max_cost_usd));
    tell(match experiment.recorded_cost_from(earliest_step) {
        Some(each_usd) => format!(
            "Budget: up to {forks_in_words} with the live model. Going by the recorded run, that is up to {}. It stops at {limit}.",
            text::money(Some(each_usd * forks as f64))
        ),
        None => format!(
            "Budget: up to {forks_in_words} with the live model. The recorded run's cost is not known, \
             and only calls with a price count towards the limit of {limit}."
        ),
    });
}

pub(super) fn tell_of_fork(step: usize, unmet: Option<&str>) {
    match unmet {
        None => tell(format!("  from step {step}: ended well")),
        Some(unmet) => tell(format!("  from step {step}: {}", text::excerpt(unmet, 140))),
    }
}

/// As "3 of 4 ended well (30% to 95%)".
pub(super) fn rate(evidence: &Evidence) -> String {
    let [least, most] = evidence.interval.map(|share| share * 100.0);
    format!(
        "{} of {} ended well ({least:.0}% to {most:.0}%)",
        evidence.ok, evidence.samples
    )
}

pub(super) fn spending_lines(spending: &Spending) -> Vec<String> {
    let forks = text::count(spending.forks, "fork");
    let about = if spending.unpriced_forks > 0 {
        "at a guess "
    } else {
        ""
    };
    let mut lines = vec![format!(
        "{forks}, {about}{} spent. The ranges are 95% intervals.",
        text::money(Some(spending.cost_usd))
    )];
    if spending.stopped_at_cost_limit {
        lines.push("It stopped at the cost limit; --max-cost raises that.".to_owned());
    }
    if spending.unpriced_forks > 0 {
        lines.push(format!(
        "warning: the cost of {} is not known, for want of a price or token counts. The limit went by the recorded run's cost, if that is known.",
        text::count(spending.unpriced_forks, "fork")
    ));
    }
    if spending.model_failures > 0 {
        lines.push(format!(
            "Not counted: {} that the live model failed.",
            text::count(spending.model_failures, "fork")
        ));
    }
    lines.extend(
        spending
            .notes
            .iter()
            .take(MAX_NOTES)
            .map(|note| format!("note: in some forks, {note}")),
    );
    lines
}

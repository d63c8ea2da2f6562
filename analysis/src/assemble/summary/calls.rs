//! A run's calls, added up for each model and each tool.

use std::collections::BTreeMap;

use backtrail_domain::{CallTotals, Step, Summary};

use crate::assemble::steps::Steps;
use crate::prices::plain_model_name;

pub(super) fn add(summary: &mut Summary, steps: &Steps) {
    let mut by_spelling: BTreeMap<&str, Vec<&Step>> = BTreeMap::new();
    let mut by_tool: BTreeMap<&str, Vec<&Step>> = BTreeMap::new();
    for step in steps.iter() {
        match step.model() {
            Some(call) if call.model().is_none() => {}
            Some(_) => by_spelling.entry(step.name()).or_default().push(step),
            None => by_tool.entry(step.name()).or_default().push(step),
        }
    }

    let mut by_model: BTreeMap<String, Vec<&Step>> = BTreeMap::new();
    for (spelling, calls) in by_spelling {
        by_model
            .entry(plain_model_name(spelling))
            .or_default()
            .extend(calls);
    }
    summary.calls_by_model = by_model
        .iter()
        .map(|(name, calls)| totals(name, calls))
        .collect();
    summary.calls_by_tool = by_tool
        .iter()
        .map(|(name, calls)| totals(name, calls))
        .collect();
}

fn totals(name: &str, calls: &[&Step]) -> CallTotals {
    let mut totals = CallTotals::default();
    totals.name = name.to_owned();
    for call in calls {
        totals.calls += 1;
        totals.errors += u64::from(call.error().is_some());
        totals.tokens = totals.tokens.saturating_add(call.usage().total());
        totals.cost_usd += call.cost_usd.unwrap_or_default();
        totals.unpriced += u64::from(call.model().is_some() && call.cost_usd.is_none());
    }
    // Sums of floats gather digits that mean nothing.
    totals.cost_usd = (totals.cost_usd * 1e12).round() / 1e12;
    totals
}

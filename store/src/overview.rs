//! The part of an overview that is the same for every back end.

use std::cmp::Reverse;

use backtrail_domain::{Overview, is_clock_time};

/// The most names in each of an overview's lists.
pub(crate) const MAX_RANKED_NAMES: usize = 500;

/// Adds the buckets up to the total, and puts each list in its order. Ties go by name.
pub(crate) fn finish(mut overview: Overview) -> Overview {
    for (_, tally) in &overview.buckets {
        overview.total.add(tally);
    }
    // Runs from files with no times count in the total, and have no place on the time axis.
    overview
        .buckets
        .retain(|(start_ms, _)| is_clock_time(*start_ms));

    let rankings = [
        &mut overview.agents,
        &mut overview.models,
        &mut overview.tools,
        &mut overview.failed_tools,
        &mut overview.failures,
    ];
    for ranking in rankings {
        ranking.sort_by_cached_key(|(name, tally)| (Reverse(tally.runs), name.clone()));
        ranking.truncate(MAX_RANKED_NAMES);
    }

    for totals in [&mut overview.model_calls, &mut overview.tool_calls] {
        totals.sort_by(|a, b| {
            let by_cost = b.cost_usd.total_cmp(&a.cost_usd);
            by_cost
                .then(b.calls.cmp(&a.calls))
                .then(a.name.cmp(&b.name))
        });
        totals.truncate(MAX_RANKED_NAMES);
    }
    overview
}

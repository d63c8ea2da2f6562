//! Many runs, added up.

use serde::Serialize;

use crate::{CallTotals, TraceId};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Overview {
    pub total: Tally,
    pub bucket_ms: u64,
    /// By the start of each period that has runs, oldest first.
    pub buckets: Vec<(u64, Tally)>,
    /// This list and those after it have the most runs first. A run with several names counts in
    /// full under each.
    pub agents: Vec<(String, Tally)>,
    pub models: Vec<(String, Tally)>,
    pub tools: Vec<(String, Tally)>,
    pub failed_tools: Vec<(String, Tally)>,
    pub failures: Vec<(String, Tally)>,
    /// Each model's own calls, the costliest model first.
    pub model_calls: Vec<CallTotals>,
    /// Each tool's own calls, the most called first.
    pub tool_calls: Vec<CallTotals>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tally {
    pub runs: u64,
    pub errors: u64,
    pub stalls: u64,
    pub cap_hits: u64,
    /// The cost of the runs whose cost is known.
    pub cost_usd: f64,
    /// How many runs have no known cost.
    pub unpriced: u64,
    /// How many runs have a finding.
    pub flagged: u64,
    pub turns: u64,
    /// What the steps that stalls wasted are known to have cost.
    pub stall_cost_usd: f64,
    /// The quantiles are filled in only for the total and the buckets.
    pub median_ms: u64,
    pub p95_ms: u64,
}

impl Tally {
    /// Adds the counts and the cost. Quantiles do not add up.
    pub fn add(&mut self, other: &Self) {
        self.runs += other.runs;
        self.errors += other.errors;
        self.stalls += other.stalls;
        self.cap_hits += other.cap_hits;
        self.cost_usd += other.cost_usd;
        self.unpriced += other.unpriced;
        self.flagged += other.flagged;
        self.turns += other.turns;
        self.stall_cost_usd += other.stall_cost_usd;
    }
}

/// The runs that share a name.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub tally: Tally,
    pub first_run: TraceId,
    pub latest_run: TraceId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupOrder {
    MostRuns,
    /// By the start of each group's latest run.
    Latest,
}

/// The runs that have a problem, added up.
#[derive(Clone, Debug, PartialEq)]
pub struct Sightings {
    pub problem_id: String,
    pub runs: u64,
    /// The starts of the first and the latest run.
    pub first_ms: u64,
    pub latest_ms: u64,
    /// The earliest and the latest time at which one of the runs got its last record.
    pub first_stored_ns: u64,
    pub latest_stored_ns: u64,
    /// Sorted.
    pub versions: Vec<String>,
    pub users: u64,
    pub wasted_usd: f64,
    pub latest_run: TraceId,
}

/// How many runs that have a problem started in one period.
#[derive(Clone, Debug, PartialEq)]
pub struct TrendPoint {
    pub problem_id: String,
    pub start_ms: u64,
    pub runs: u64,
}

const MINUTE_MS: u64 = 60_000;
const HOUR_MS: u64 = 60 * MINUTE_MS;
const DAY_MS: u64 = 24 * HOUR_MS;
const ROUND_BUCKET_WIDTHS_MS: [u64; 9] = [
    MINUTE_MS,
    5 * MINUTE_MS,
    15 * MINUTE_MS,
    HOUR_MS,
    3 * HOUR_MS,
    12 * HOUR_MS,
    DAY_MS,
    7 * DAY_MS,
    30 * DAY_MS,
];
const MAX_BUCKETS: u64 = 60;

/// The narrowest round width that needs no more than [`MAX_BUCKETS`], or else one that just fits.
pub fn bucket_width_ms(range_ms: u64) -> u64 {
    // Buckets start at multiples of their width, so the range may begin and end within one.
    const MAX_WHOLE_BUCKETS: u64 = MAX_BUCKETS - 2;
    ROUND_BUCKET_WIDTHS_MS
        .into_iter()
        .find(|width_ms| range_ms / width_ms <= MAX_WHOLE_BUCKETS)
        .unwrap_or(range_ms / MAX_WHOLE_BUCKETS)
}

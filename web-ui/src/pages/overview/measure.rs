//! The quantities that the overview reports for a group of runs.

use backtrail_domain::{Tally, text};

use crate::params::Params;
use crate::parts::labels;

#[derive(Clone, Copy)]
pub(super) enum Measure {
    Runs,
    Errors,
    Stalls,
    CapHits,
    Cost,
    Duration,
    StallCost,
}

impl Measure {
    pub(super) const CHARTED: [Self; 6] = [
        Self::Runs,
        Self::Errors,
        Self::Stalls,
        Self::CapHits,
        Self::Cost,
        Self::Duration,
    ];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Runs => "Runs",
            Self::Errors => "Errors",
            Self::Stalls => "Stalls",
            Self::CapHits => "Cap hits",
            Self::Cost => "Cost",
            Self::Duration => "Duration, p95",
            Self::StallCost => "Lost to stalls",
        }
    }

    pub(super) fn format(self, tally: &Tally) -> String {
        match self {
            Self::Runs => text::number(tally.runs),
            Self::Errors => text::number(tally.errors),
            Self::Stalls => text::number(tally.stalls),
            Self::CapHits => text::number(tally.cap_hits),
            Self::Cost => labels::cost(tally.cost_usd, tally.unpriced, tally.runs),
            Self::StallCost => text::money(Some(tally.stall_cost_usd)),
            Self::Duration => labels::milliseconds(tally.p95_ms),
        }
    }

    /// Whether this is a count of runs, and there are none.
    pub(super) fn counts_nothing(self, tally: &Tally) -> bool {
        match self {
            Self::Runs => tally.runs == 0,
            Self::Errors => tally.errors == 0,
            Self::Stalls | Self::StallCost => tally.stalls == 0,
            Self::CapHits => tally.cap_hits == 0,
            Self::Cost | Self::Duration => false,
        }
    }

    /// The parameters that make the list of runs show what is behind this measure within `scope`.
    pub(super) fn list_params(self, scope: &Params) -> Params {
        match self {
            Self::Runs => scope.clone(),
            Self::Errors => scope.with("outcome", "error"),
            Self::Stalls | Self::StallCost => scope.with("finding", "stall"),
            Self::CapHits => scope.with("outcome", "turn_cap"),
            Self::Cost => scope.with("sort", "cost"),
            Self::Duration => scope.with("sort", "duration"),
        }
    }
}

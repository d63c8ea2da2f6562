//! Amounts as the back ends keep them: whole billionths of a dollar, which add up exactly.

use backtrail_domain::Summary;

/// It sorts below every known cost.
pub(crate) const UNKNOWN_COST: i64 = -1;

pub(crate) fn nano_usd(usd: f64) -> i64 {
    (usd * 1e9).round() as i64
}

/// What a run's stalls are known to have wasted.
pub(crate) fn stall_nano_usd(run: &Summary) -> i64 {
    let stalls = run
        .findings
        .iter()
        .filter(|finding| finding.kind.is_stall());
    nano_usd(stalls.filter_map(|stall| stall.wasted_usd).sum())
}

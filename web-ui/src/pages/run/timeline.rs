//! The time axis of the span tree, and the bars on it. `timeline.js` zooms it.

use backtrail_domain::text;
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::elements::list;

const MAX_MARKS: u64 = 4;
/// Keeps the bar of the shortest span visible.
const MIN_BAR_PERCENT: f64 = 1.0;
/// A mark further right than this has no room for its label.
const LAST_MARK_PERCENT: f64 = 82.0;

#[derive(Clone, Copy)]
pub(super) struct TimeRange {
    pub(super) start_ns: u64,
    pub(super) duration_ns: u64,
}

impl TimeRange {
    pub(super) fn between(start_ns: u64, end_ns: u64) -> Self {
        Self {
            start_ns,
            duration_ns: end_ns.saturating_sub(start_ns),
        }
    }

    pub(super) fn end_ns(self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }
}

pub(super) struct Timeline {
    run_start_ns: u64,
    shown: TimeRange,
    pub(super) is_zoomed: bool,
}

impl Timeline {
    /// `zoom` is two offsets from the run's start, in nanoseconds, with a dash between them.
    pub(super) fn new(run: TimeRange, params: &Params) -> Self {
        let zoomed = params.get("zoom").and_then(|zoom| {
            let (from, to) = zoom.split_once('-')?;
            let time_ns = |offset: &str| Some(run.start_ns.saturating_add(offset.parse().ok()?));
            Some(TimeRange::between(time_ns(from)?, time_ns(to)?))
                .filter(|range| range.duration_ns > 0)
        });
        Self {
            run_start_ns: run.start_ns,
            shown: zoomed.unwrap_or(run),
            is_zoomed: zoomed.is_some(),
        }
    }

    pub(super) fn shows(&self, range: TimeRange) -> bool {
        range.start_ns <= self.shown.end_ns() && range.end_ns() >= self.shown.start_ns
    }

    fn percent_at(&self, time_ns: u64) -> f64 {
        let offset_ns = time_ns.saturating_sub(self.shown.start_ns);
        (100.0 * offset_ns as f64 / self.shown.duration_ns.max(1) as f64).min(100.0)
    }

    pub(super) fn bar(&self, range: TimeRange, colour: &'static str) -> AnyView {
        let left = self.percent_at(range.start_ns).min(100.0 - MIN_BAR_PERCENT);
        let width = (self.percent_at(range.end_ns()) - left).max(MIN_BAR_PERCENT);
        view! {
            <svg class="bar" aria-hidden="true">
                <rect class=colour x=format!("{left:.2}%") width=format!("{width:.2}%") height="100%" rx="2"/>
            </svg>
        }
        .into_any()
    }

    pub(super) fn axis(&self) -> AnyView {
        let from_ns = self.shown.start_ns - self.run_start_ns;
        let interval_ns = round_interval_ns(self.shown.duration_ns);
        let offsets =
            (from_ns.div_ceil(interval_ns)..).map_while(|count| count.checked_mul(interval_ns));
        let marks = offsets
            .map(|offset_ns| {
                (
                    offset_ns,
                    self.percent_at(self.run_start_ns.saturating_add(offset_ns)),
                )
            })
            .take_while(|(_, percent)| *percent <= LAST_MARK_PERCENT)
            .take(MAX_MARKS as usize)
            .map(|(offset_ns, percent)| {
                let x = format!("{percent:.2}%");
                view! {
                    <rect class="faint" x=x.clone() y="35%" width="1" height="65%"/>
                    <text x=x dx="4" y="72%">{mark_label(offset_ns, interval_ns)}</text>
                }
                .into_any()
            });

        view! {
            <div class="axis" id="axis" data-live>
                <span class="muted hint">"Drag along the axis to zoom"</span>
                <button type="button" class="quiet" data-zoom="out" hidden=!self.is_zoomed>"Whole run"</button>
                <button type="button" class="quiet" data-zoom="selection">"Zoom to selection"</button>
                <div class="ruler" data-from=from_ns data-length=self.shown.duration_ns>
                    <svg role="img" aria-label=format!("Time axis of {}", text::duration(self.shown.duration_ns))>{list(marks)}</svg>
                </div>
            </div>
        }
        .into_any()
    }

    /// The value of `zoom` that shows just this.
    pub(super) fn zoom_to(&self, range: TimeRange) -> String {
        let offset_ns = |time_ns: u64| time_ns.saturating_sub(self.run_start_ns);
        format!(
            "{}-{}",
            offset_ns(range.start_ns),
            offset_ns(range.end_ns())
        )
    }
}

const SECOND_NS: u64 = 1_000_000_000;

/// The shortest round interval that gives no more than [`MAX_MARKS`] marks.
fn round_interval_ns(duration_ns: u64) -> u64 {
    const ROUND_SECONDS: [u64; 14] = [
        1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 21_600, 86_400,
    ];
    let least_ns = duration_ns / MAX_MARKS;
    let under_a_second = (3..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    let mut intervals = under_a_second.chain(ROUND_SECONDS.map(|seconds| seconds * SECOND_NS));
    intervals
        .find(|interval_ns| *interval_ns >= least_ns)
        .unwrap_or(least_ns)
}

/// With as many digits as tell it from its neighbours.
fn mark_label(offset_ns: u64, interval_ns: u64) -> String {
    let decimals_of = |unit_ns: u64| unit_ns.ilog10().saturating_sub(interval_ns.ilog10()) as usize;
    match offset_ns {
        0 => "0".to_owned(),
        1..SECOND_NS => format!("{:.*} ms", decimals_of(1_000_000), offset_ns as f64 / 1e6),
        _ if interval_ns < 60 * SECOND_NS => {
            format!("{:.*} s", decimals_of(SECOND_NS), offset_ns as f64 / 1e9)
        }
        _ => text::duration(offset_ns),
    }
}

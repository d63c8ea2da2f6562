//! Bar charts over time, with axes.
//!
//! `plotters` chooses the scale and draws the value axis. The bars and the times are added here,
//! since a bar is a link and a time is shown in the reader's zone.

use backtrail_domain::text;
use leptos::prelude::*;
use plotters::prelude::{BLACK, ChartBuilder, IntoDrawingArea, SVGBackend, TRANSPARENT};

use super::elements::list;
use super::labels;
use super::sparkline::Layer;

const SIZE: (u32, u32) = (400, 124);
const VALUE_LABELS_WIDTH: u32 = 46;
const TIME_LABELS_HEIGHT: u32 = 18;
const TOP_MARGIN: u32 = 8;
const VALUE_LABELS: usize = 4;
const TIME_LABELS: u64 = 3;
/// Keeps the bars narrow when the runs fall into only a few periods.
const MIN_SLOTS: u64 = 24;
const HEADROOM: f64 = 1.1;
const BAR_SHARE_OF_SLOT: f64 = 0.8;

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Runs,
    Dollars,
    Milliseconds,
}

pub(crate) struct Period {
    pub(crate) start_ms: u64,
    /// From the bottom up.
    pub(crate) layers: Vec<Layer>,
    /// Its values in words, for the pointer and for a screen reader.
    pub(crate) label: String,
    pub(crate) url: String,
}

/// One slot for each period, with the latest in the rightmost.
#[derive(Clone, Copy)]
pub(crate) struct TimeAxis {
    start_ms: u64,
    bucket_ms: u64,
    pub(crate) slots: u64,
}

impl TimeAxis {
    pub(crate) fn covering(starts_ms: impl Iterator<Item = u64> + Clone, bucket_ms: u64) -> Self {
        let bucket_ms = bucket_ms.max(1);
        let first_ms = starts_ms.clone().min().unwrap_or_default();
        let last_ms = starts_ms.max().unwrap_or_default();
        let slots = ((last_ms - first_ms) / bucket_ms + 1).max(MIN_SLOTS);
        Self {
            start_ms: last_ms.saturating_sub((slots - 1) * bucket_ms),
            bucket_ms,
            slots,
        }
    }

    pub(crate) fn slot_of(self, start_ms: u64) -> u64 {
        (start_ms - self.start_ms) / self.bucket_ms
    }
}

/// Where the bars go, in the picture's coordinates.
struct Plot {
    left: f64,
    top: f64,
    bottom: f64,
    slot_width: f64,
    max_value: f64,
}

pub(crate) fn time_chart(
    title: &'static str,
    unit: Unit,
    bucket_ms: u64,
    periods: Vec<Period>,
) -> AnyView {
    if periods.is_empty() {
        return view! { <p class="muted">"These runs have no times."</p> }.into_any();
    }
    let axis = TimeAxis::covering(periods.iter().map(|period| period.start_ms), bucket_ms);
    let highest = periods
        .iter()
        .map(|period| Layer::total(&period.layers))
        .fold(0.0, f64::max);
    let plot = Plot {
        left: f64::from(VALUE_LABELS_WIDTH),
        top: f64::from(TOP_MARGIN),
        bottom: f64::from(SIZE.1 - TIME_LABELS_HEIGHT - 1),
        slot_width: f64::from(SIZE.0 - VALUE_LABELS_WIDTH) / axis.slots as f64,
        max_value: unit.top_of_scale(highest * HEADROOM),
    };

    let bars = list(periods.into_iter().map(|period| plot.bar(axis, period)));
    view! {
        <svg class="chart" viewBox=format!("0 0 {} {}", SIZE.0, SIZE.1) role="group" aria-label=title>
            <g class="axes" aria-hidden="true" inner_html=value_axis(unit, plot.max_value)></g>
            <g class="axes" aria-hidden="true">{plot.time_labels(axis)}</g>
            {bars}
        </svg>
    }
    .into_any()
}

impl Unit {
    /// High enough for the marks to be whole runs or milliseconds, and never zero.
    fn top_of_scale(self, highest: f64) -> f64 {
        match self {
            Self::Runs | Self::Milliseconds => highest.max(VALUE_LABELS as f64 - 1.0),
            Self::Dollars => highest.max(0.001),
        }
    }

    fn format(self, value: f64) -> String {
        match self {
            Self::Runs => text::number(value as u64),
            Self::Dollars => text::money(Some(value)).trim_end_matches(".00").to_owned(),
            Self::Milliseconds if value == 0.0 => "0".to_owned(),
            Self::Milliseconds => labels::milliseconds(value as u64),
        }
    }
}

/// As SVG, whose colours the style sheet replaces.
fn value_axis(unit: Unit, max_value: f64) -> Option<String> {
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    ChartBuilder::on(&area)
        .margin_top(TOP_MARGIN)
        .margin_bottom(TIME_LABELS_HEIGHT)
        .y_label_area_size(VALUE_LABELS_WIDTH)
        .build_cartesian_2d(0.0..1.0, 0.0..max_value)
        .ok()?
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK)
        .axis_style(TRANSPARENT)
        .set_all_tick_mark_size(2)
        .y_labels(VALUE_LABELS)
        .y_label_formatter(&|value| unit.format(*value))
        .draw()
        .ok()?;
    area.present().ok()?;
    drop(area);
    Some(svg)
}

impl Plot {
    fn left_of(&self, slot: u64) -> f64 {
        self.left + slot as f64 * self.slot_width
    }

    /// In UTC, until the page's script has rewritten them.
    fn time_labels(&self, axis: TimeAxis) -> AnyView {
        let slots_per_label = axis.slots.div_ceil(TIME_LABELS);
        let labels = (0..axis.slots).step_by(slots_per_label as usize).map(|slot| {
            let time_ms = axis.start_ms + slot * axis.bucket_ms;
            let time = jiff::Timestamp::from_millisecond(time_ms as i64).unwrap_or_default();
            view! {
                <text x=format!("{:.1}", self.left_of(slot)) y=SIZE.1 - 3 data-time=time_ms data-bucket=axis.bucket_ms>
                    {time.strftime("%m-%d %H:%MZ").to_string()}
                </text>
            }
            .into_any()
        });
        list(labels)
    }

    fn bar(&self, axis: TimeAxis, period: Period) -> AnyView {
        let left = format!("{:.1}", self.left_of(axis.slot_of(period.start_ms)));
        let width = format!("{:.1}", self.slot_width * BAR_SHARE_OF_SLOT);

        let mut rectangles = Vec::new();
        let mut top = self.bottom;
        for layer in period.layers.iter().filter(|layer| layer.value > 0.0) {
            let height = (layer.value / self.max_value * (self.bottom - self.top)).max(1.0);
            top -= height;
            let rectangle = view! {
                <rect class=layer.colour.class() x=left.clone() y=format!("{top:.1}") width=width.clone() height=format!("{height:.1}")/>
            };
            rectangles.push(rectangle.into_any());
        }

        // The "hit" rectangle has the plot's full height, so that a short bar is easy to point at.
        view! {
            <a href=period.url aria-label=period.label tabindex="-1" data-tip data-time=period.start_ms>
                <rect class="hit" x=left y=self.top width=format!("{:.1}", self.slot_width) height=self.bottom - self.top/>
                {rectangles}
            </a>
        }
        .into_any()
    }
}

//! Stacked bars that fit in a line of text.
//!
//! The content security policy forbids inline styles, so sizes are set as attributes.

use leptos::prelude::*;

use super::elements::list;

/// The share of its slot that a bar fills. The rest is the gap before the next bar.
const BAR_SHARE_OF_SLOT: f64 = 0.8;

pub(crate) struct Bar {
    /// The bar's position, counted from 0 at the left.
    pub(crate) slot: usize,
    /// From the bottom up.
    pub(crate) layers: Vec<Layer>,
    pub(crate) label: String,
    /// The start of the period that it stands for, if it stands for one.
    pub(crate) time_ms: Option<u64>,
    pub(crate) url: String,
}

pub(crate) struct Layer {
    pub(super) value: f64,
    pub(super) colour: Colour,
}

#[derive(Clone, Copy)]
pub(crate) enum Colour {
    Model,
    Tool,
    Faint,
    Warn,
    Bad,
}

/// The width is divided evenly among `slot_count` slots, some of which may have no bar.
pub(crate) fn sparkline(title: &'static str, slot_count: usize, bars: Vec<Bar>) -> AnyView {
    let scale = Scale {
        slot_width: 100.0 / slot_count.max(1) as f64,
        max_total: bars
            .iter()
            .map(Bar::total)
            .fold(f64::MIN_POSITIVE, f64::max),
    };
    let bars = bars.into_iter().map(|bar| bar.view(&scale));
    view! { <svg class="sparkline" role="group" aria-label=title>{list(bars)}</svg> }.into_any()
}

struct Scale {
    /// In percent of the chart's width.
    slot_width: f64,
    /// The value that fills the chart's height. Never zero.
    max_total: f64,
}

impl Bar {
    fn total(&self) -> f64 {
        Layer::total(&self.layers)
    }

    fn view(self, scale: &Scale) -> AnyView {
        let left = self.slot as f64 * scale.slot_width;
        let width = scale.slot_width * BAR_SHARE_OF_SLOT;

        let mut rectangles = Vec::new();
        let mut top = 100.0;
        for layer in self.layers.iter().filter(|layer| layer.value > 0.0) {
            let height = layer.value / scale.max_total * 100.0;
            top -= height;
            let rectangle = view! {
                <rect
                    class=layer.colour.class()
                    x=percent(left)
                    y=percent(top)
                    width=percent(width)
                    height=percent(height)
                />
            };
            rectangles.push(rectangle.into_any());
        }

        // The "hit" rectangle has the chart's full height, so that a short bar is easy to click.
        view! {
            <a href=self.url aria-label=self.label tabindex="-1" data-tip data-time=self.time_ms>
                <rect class="hit" x=percent(left) width=percent(width) height="100%"/>
                {rectangles}
            </a>
        }
        .into_any()
    }
}

impl Layer {
    pub(crate) fn new(value: f64, colour: Colour) -> Self {
        Self { value, colour }
    }

    pub(super) fn total(layers: &[Self]) -> f64 {
        layers.iter().map(|layer| layer.value).sum()
    }
}

impl Colour {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Faint => "faint",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

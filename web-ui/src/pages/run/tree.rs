//! The span tree with its waterfall.
//!
//! A run can have any number of spans, so only a window of rows is ever in the page. `tree.js`
//! fetches another window as the reader scrolls.

use std::collections::HashSet;

use backtrail_domain::{Step, Timing, text};
use leptos::prelude::*;

use super::item::Item;
use super::loops::Loop;
use super::outline::Outline;
use super::search::Search;
use super::timeline::{TimeRange, Timeline};
use crate::params::Params;
use crate::parts::elements::{empty_state, list};
use crate::parts::steps::{self, MAX_GIST_CHARS};

const ROWS_PER_WINDOW: usize = 160;
const INDENT_PIXELS: usize = 14;
/// Deeper rows are indented no further, so that their text stays in view.
const MAX_INDENT_DEPTH: usize = 14;
pub(super) struct Tree<'a> {
    outline: &'a Outline,
    /// For the rows' links, which keep open the loops that are open now.
    params: Params,
    selected: Item<'a>,
    /// Its index among the outline's rows.
    selected_row: Option<usize>,
    search: Option<Search<'a>>,
    timeline: Timeline,
    /// The ids of the spans whose descendants are hidden, and of the loops that were closed.
    folded: HashSet<&'a str>,
    open_loops: HashSet<usize>,
}

/// One line of the tree, by an index into the outline's rows.
#[derive(Clone, Copy)]
enum Line {
    Row(usize),
    /// Stands for the repeats that start at this row, and comes before them if they are shown.
    Loop(usize),
}

impl<'a> Tree<'a> {
    pub(super) fn new(outline: &'a Outline, params: &'a Params, selected: Item<'a>) -> Self {
        let ids_in = |name| -> HashSet<&str> {
            params
                .get(name)
                .unwrap_or_default()
                .split_terminator('.')
                .collect()
        };
        let folded = ids_in("folded");
        let opened = ids_in("opened");
        let selected_row = outline
            .rows
            .iter()
            .position(|row| outline.item(*row).is_same_as(selected));

        // What is selected only by default does not open a loop.
        let named_row =
            selected_row.filter(|_| ["step", "span", "find"].iter().any(|name| params.has(name)));
        let is_open = |found: &&Loop| {
            let is_wanted = opened.contains(found.id().as_str())
                || named_row.is_some_and(|row| found.rows.contains(&row));
            is_wanted && !folded.contains(found.id().as_str())
        };
        let mut open_loops: Vec<_> = outline.loops.values().filter(is_open).collect();
        open_loops.sort_by_key(|found| found.rows.start);
        let open_ids: Vec<_> = open_loops.iter().map(|found| found.id()).collect();

        Self {
            outline,
            params: params.with("opened", open_ids.join(".")),
            selected,
            selected_row,
            search: Search::from_params(&outline.recording, params),
            timeline: Timeline::new(outline.time_range, params),
            folded,
            open_loops: open_loops.iter().map(|found| found.rows.start).collect(),
        }
    }

    /// The scrolling container, with the rows around the selection.
    pub(super) fn pane(&self) -> AnyView {
        let is_timed = !self.outline.recording.run.summary.is_untimed;
        view! {
            {is_timed.then(|| self.timeline.axis())}
            <div class="scrolls" id="tree">
                <div class="extent">{self.window(None)}</div>
            </div>
        }
        .into_any()
    }

    /// The visible rows from position `start`, or else those around the selection.
    pub(super) fn window(&self, start: Option<usize>) -> AnyView {
        let visible = self.visible_rows();
        let last_start = visible.len().saturating_sub(ROWS_PER_WINDOW);
        let start = start
            .unwrap_or_else(|| self.start_around_selection(&visible))
            .min(last_start);

        let rows = visible[start..]
            .iter()
            .take(ROWS_PER_WINDOW)
            .map(|line| match *line {
                Line::Row(index) => self.row(index),
                Line::Loop(index) => self.loop_row(&self.outline.loops[&index]),
            });
        let no_match = visible.is_empty().then(|| {
            empty_state(
                "Nothing here",
                "No span of this run matches the search or lies in the zoomed time.",
            )
        });
        view! {
            <div class="rows" data-from=start data-total=visible.len()>
                {list(rows)}
                {no_match}
            </div>
        }
        .into_any()
    }

    fn item(&self, index: usize) -> Item<'a> {
        self.outline.item(self.outline.rows[index])
    }

    /// A search also finds the rows that are folded away.
    fn visible_rows(&self) -> Vec<Line> {
        let mut lines = match &self.search {
            Some(search) => (0..self.outline.rows.len())
                .filter(|index| search.matches_item(self.item(*index)))
                .map(Line::Row)
                .collect(),
            None => self.unfolded_rows(),
        };
        if self.timeline.is_zoomed {
            lines.retain(|line| self.timeline.shows(self.time_of(*line)));
        }
        lines
    }

    fn unfolded_rows(&self) -> Vec<Line> {
        let mut visible = Vec::new();
        let mut folded_ancestor_depth = None;
        let mut end_of_closed_loop = 0;
        for (index, row) in self.outline.rows.iter().enumerate() {
            if index < end_of_closed_loop
                || folded_ancestor_depth.is_some_and(|depth| row.depth > depth)
            {
                continue;
            }
            folded_ancestor_depth = None;

            if let Some(found) = self.outline.loops.get(&index) {
                visible.push(Line::Loop(index));
                if !self.open_loops.contains(&index) {
                    end_of_closed_loop = found.rows.end;
                    continue;
                }
            }
            visible.push(Line::Row(index));
            folded_ancestor_depth = self.is_folded(index).then_some(row.depth);
        }
        visible
    }

    fn time_of(&self, line: Line) -> TimeRange {
        let index = match line {
            Line::Row(index) => return time_range(self.item(index)),
            Line::Loop(index) => index,
        };
        let ranges = self.outline.loops[&index]
            .rows
            .clone()
            .map(|index| time_range(self.item(index)));
        let start_ns = ranges
            .clone()
            .map(|range| range.start_ns)
            .min()
            .unwrap_or_default();
        TimeRange::between(
            start_ns,
            ranges.map(TimeRange::end_ns).max().unwrap_or_default(),
        )
    }

    fn is_folded(&self, index: usize) -> bool {
        let span = self.item(index).span;
        !self.folded.is_empty()
            && span.is_some_and(|span| self.folded.contains(span.id.to_string().as_str()))
    }

    fn has_children(&self, index: usize) -> bool {
        let rows = &self.outline.rows;
        let next_row = rows.get(index + 1);
        next_row.is_some_and(|next_row| next_row.depth > rows[index].depth)
    }

    fn start_around_selection(&self, visible: &[Line]) -> usize {
        let position = visible.iter().position(|line| self.holds_selection(*line));
        position.unwrap_or(0).saturating_sub(ROWS_PER_WINDOW / 2)
    }

    fn holds_selection(&self, line: Line) -> bool {
        self.selected_row.is_some_and(|selected| match line {
            Line::Row(index) => index == selected,
            Line::Loop(index) => {
                !self.open_loops.contains(&index)
                    && self.outline.loops[&index].rows.contains(&selected)
            }
        })
    }

    /// An empty image, because the content security policy forbids inline styles.
    fn indent(&self, index: usize) -> AnyView {
        let width = self.outline.rows[index].depth.min(MAX_INDENT_DEPTH) * INDENT_PIXELS;
        view! { <svg class="indent" width=width height="1" aria-hidden="true"></svg> }.into_any()
    }

    fn loop_row(&self, found: &Loop) -> AnyView {
        let line = Line::Loop(found.rows.start);
        let (first, last) = found.steps;
        let time = self.time_of(line);
        let is_open = self.open_loops.contains(&found.rows.start);
        view! {
        <div class="row cited-bad" data-holds-selection=self.holds_selection(line)>
            {self.indent(found.rows.start)}
            <button type="button" class="line repeats" id=found.id() data-loop aria-expanded=is_open.to_string()>
                <strong class="bad">{format!("↻ {} times the same", found.rounds)}</strong>
                <span class="gist">{format!("steps {first} to {last} repeat the round above")}</span>
                <span class="took">{text::duration(time.duration_ns)}</span>
                {self.timeline.bar(time, "bad")}
            </button>
        </div>
    }
    .into_any()
    }

    fn row(&self, index: usize) -> AnyView {
        let item = self.item(index);
        let cited_tone = item
            .step_number()
            .and_then(|number| self.outline.cited_steps.get(&number));
        let class = match cited_tone {
            Some(tone) => format!("row cited-{tone}"),
            None => "row".to_owned(),
        };
        view! {
            <div class=class>
                {self.indent(index)}
                {self.fold_button(index)}
                {self.line(item)}
            </div>
        }
        .into_any()
    }

    /// A blank of the same width where there is nothing to fold, as in search results.
    fn fold_button(&self, index: usize) -> AnyView {
        let can_fold = self.search.is_none() && self.has_children(index);
        match self.item(index).span {
            Some(span) if can_fold => view! {
                <button
                    type="button"
                    class="fold"
                    tabindex="-1"
                    data-fold=span.id.to_string()
                    aria-expanded=(!self.is_folded(index)).to_string()
                    aria-label="Show children"
                ></button>
            }
            .into_any(),
            _ => view! { <span class="fold"></span> }.into_any(),
        }
    }

    fn line(&self, item: Item) -> AnyView {
        let run = &self.outline.recording.run;
        let aria_current = item.is_same_as(self.selected).then_some("true");
        let took = timing(item).describe(time_range(item).duration_ns);
        let bar = if took.is_some() {
            self.timeline.bar(time_range(item), colour(item))
        } else {
            view! { <span class="bar"></span> }.into_any()
        };
        view! {
            <a
                class="line"
                href=item.url(run, &self.params)
                data-zoom-to=self.timeline.zoom_to(time_range(item))
                data-select=item.id()
                data-item
                aria-current=aria_current
            >
                {item.step.map(steps::badge)}
                <strong class:bad=item.error().is_some() class:light=item.step.is_none()>
                    {text::excerpt(item.name(), 80)}
                </strong>
                <span class="gist">{gist(item)}</span>
                <span class="took spent">{item.step.and_then(spending)}</span>
                <span class="took">{took}</span>
                {bar}
            </a>
        }
        .into_any()
    }
}

fn gist(item: Item) -> Option<String> {
    match item.step {
        Some(step) => Some(steps::gist(step)),
        None => Some(text::excerpt(&item.span?.status.message, MAX_GIST_CHARS)),
    }
}

/// A model call's tokens and cost.
fn spending(step: &Step) -> Option<String> {
    let tokens = text::count(step.model()?.usage?.total() as usize, "token");
    Some(match step.cost_usd {
        Some(_) => format!("{tokens} · {}", text::money(step.cost_usd)),
        None => tokens,
    })
}

fn timing(item: Item) -> Timing {
    match (item.span, item.step) {
        (Some(span), _) => Timing::of(span),
        (None, Some(step)) => step.timing,
        (None, None) => Timing::Unknown,
    }
}

/// The span's times come first, so that the bars of a parent and its children line up.
fn time_range(item: Item) -> TimeRange {
    let (start_ns, end_ns) = match (item.span, item.step) {
        (Some(span), _) => (span.start_ns, span.end_ns),
        (None, Some(step)) => (step.start_ns, step.end_ns),
        (None, None) => (0, 0),
    };
    TimeRange::between(start_ns, end_ns)
}

fn colour(item: Item) -> &'static str {
    if item.error().is_some() {
        "bad"
    } else {
        item.step.map_or("faint", Step::kind)
    }
}

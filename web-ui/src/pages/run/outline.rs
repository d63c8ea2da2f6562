//! A run as the rows of its span tree, computed once for all the requests of a page.

use std::collections::HashMap;
use std::sync::Arc;

use backtrail_domain::{Run, Span, SpanId, StepId};
use backtrail_service::{Recording, Result};

use super::item::Item;
use super::loops::{self, Loop};
use super::search::Search;
use super::timeline::TimeRange;
use crate::params::Params;
use crate::parts::labels::Tone;

pub(crate) struct Outline {
    pub(crate) recording: Arc<Recording>,
    /// Depth first: each row is followed by its descendants.
    pub(super) rows: Vec<Row>,
    /// From the earliest time in the run to the latest.
    pub(super) time_range: TimeRange,
    /// By step number, the tone of the first finding that cites the step.
    pub(super) cited_steps: HashMap<usize, Tone>,
    /// By their first row.
    pub(super) loops: HashMap<usize, Loop>,
}

/// A span, or a tool call that is known only from messages.
#[derive(Clone, Copy)]
pub(super) struct Row {
    span_index: Option<usize>,
    /// Of the spans that saw a step, only the outermost has this set.
    pub(super) step_number: Option<usize>,
    pub(super) depth: usize,
}

impl Outline {
    pub(crate) fn new(recording: Arc<Recording>) -> Self {
        let rows = rows(&recording);
        Self {
            loops: loops::find(&recording.run, &rows),
            rows,
            time_range: time_range(recording.spans()),
            cited_steps: cited_steps(&recording.run),
            recording,
        }
    }

    pub(super) fn item(&self, row: Row) -> Item<'_> {
        let recording = &*self.recording;
        Item {
            span: row.span_index.map(|index| &recording.spans()[index]),
            step: row
                .step_number
                .and_then(|number| recording.run.step(number)),
        }
    }

    /// The item that the URL names or finds by its text, or else the step where things went wrong, or else the first.
    pub(super) fn selected(&self, params: &Params) -> Result<Item<'_>> {
        let span_id = params.parsed::<SpanId>("span", "a span id")?;
        if let Some(item) = span_id.and_then(|id| self.span_item(id)) {
            return Ok(item);
        }

        let run = &self.recording.run;
        let step_id = params.parsed::<StepId>("step_id", "a step's identity")?;
        let step_number = (step_id.and_then(|id| Some(run.find_step(&id)?.number)))
            .or(params.number("step")?)
            .or_else(|| self.first_step_with(params.get("find")?))
            .or_else(|| troubled_step(run));
        if let Some(item) = step_number.and_then(|number| self.step_item(number)) {
            return Ok(item);
        }

        let first_item = self.rows.first().map(|row| self.item(*row));
        Ok(first_item.unwrap_or_default())
    }

    fn first_step_with(&self, text: &str) -> Option<usize> {
        let search = Search::new(&self.recording, text);
        let found = self
            .recording
            .run
            .steps
            .iter()
            .find(|step| search.matches_step(step))?;
        Some(found.number)
    }

    fn span_item(&self, id: SpanId) -> Option<Item<'_>> {
        let span = self.recording.span(id)?;
        let steps = &self.recording.run.steps;
        Some(Item {
            span: Some(span),
            step: steps.iter().find(|step| step.spans.first() == Some(&id)),
        })
    }

    fn step_item(&self, number: usize) -> Option<Item<'_>> {
        let step = self.recording.run.step(number)?;
        Some(Item {
            span: step.spans.first().and_then(|id| self.recording.span(*id)),
            step: Some(step),
        })
    }
}

fn rows(recording: &Recording) -> Vec<Row> {
    let mut step_by_span: HashMap<SpanId, usize> = HashMap::new();
    let mut spanless_calls_by_requester: HashMap<usize, Vec<usize>> = HashMap::new();
    for step in &recording.run.steps {
        if let Some(outermost_span) = step.spans.first() {
            step_by_span.insert(*outermost_span, step.number);
        } else if let Some(requester) = step.requested_by {
            let calls = spanless_calls_by_requester.entry(requester).or_default();
            calls.push(step.number);
        }
    }

    let spans = recording.spans();
    let tree = recording.tree();
    let mut rows = Vec::with_capacity(spans.len());
    // A tool call with no span is shown as the next sibling of the model call that requested it.
    // Its row waits on this stack until the descendants of that model call have been listed.
    let mut deferred: Vec<Row> = Vec::new();
    for &span_index in tree.order() {
        let depth = tree.depth(span_index);
        while let Some(row) = deferred.pop_if(|row| row.depth >= depth) {
            rows.push(row);
        }

        let step_number = step_by_span.get(&spans[span_index].id).copied();
        rows.push(Row {
            span_index: Some(span_index),
            step_number,
            depth,
        });

        if let Some(requester) = step_number
            && let Some(calls) = spanless_calls_by_requester.remove(&requester)
        {
            deferred.extend(calls.into_iter().rev().map(|number| Row {
                span_index: None,
                step_number: Some(number),
                depth,
            }));
        }
    }
    rows.extend(deferred.into_iter().rev());
    rows
}

fn time_range(spans: &[Span]) -> TimeRange {
    // A time of zero was not recorded.
    let times = spans
        .iter()
        .flat_map(|span| [span.start_ns, span.end_ns])
        .filter(|time_ns| *time_ns > 0);
    let start_ns = times.clone().min().unwrap_or(u64::MAX);
    let end_ns = times.max().unwrap_or(0);
    TimeRange {
        start_ns,
        duration_ns: end_ns.saturating_sub(start_ns),
    }
}

fn cited_steps(run: &Run) -> HashMap<usize, Tone> {
    let mut tones = HashMap::new();
    for finding in &run.summary.findings {
        for step in &finding.steps {
            tones.entry(*step).or_insert(Tone::of_finding(finding.kind));
        }
    }
    tones
}

/// The number of the step that best explains what went wrong, if anything did.
fn troubled_step(run: &Run) -> Option<usize> {
    let Some(finding) = run.summary.findings.first() else {
        // With no finding, a failure only matters if the run ended on it.
        let last_step = run.steps.last()?;
        return last_step.error().is_some().then_some(last_step.number);
    };
    if finding.onset.is_some() {
        return finding.onset;
    }
    let last_failed_step = run.steps.iter().rfind(|step| step.error().is_some())?;
    Some(last_failed_step.number)
}

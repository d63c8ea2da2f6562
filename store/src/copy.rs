//! Copies runs from one store to another, of any back end, and checks each by reading it back.
//!
//! Invariant: it only adds what the target lacks, so a copy that broke off is finished by another.

use backtrail_domain::{Label, Outcome, RunQuery, Trace, TraceId};
use foldhash::{HashMap, HashSet};

use crate::clock::now_ns;
use crate::contract::{Analysed, Channel, ListedRun, Shelf, Store, Tail, groups_by_weight};
use crate::error::{Result, StoreError};
use crate::outline::{Outline, Section};
use crate::page::MAX_LIMIT;

const MAX_RUNS_AT_ONCE: usize = 2000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CopyProgress {
    pub total_traces: usize,
    /// The traces that are in the target, and have been read back from it.
    pub verified_traces: usize,
    /// Those of them that the target had already.
    pub found_traces: usize,
    pub notes: usize,
    pub pins: usize,
    /// What an earlier copy left, and was then changed in either store. The target keeps its own.
    pub runs_with_other_labels: usize,
    pub other_decisions: usize,
    /// Traces that only the target has, such as those deleted from the source since an earlier copy.
    pub extra_traces: u64,
}

/// Copies the analysed traces with their summaries, notes and pins, what was decided about problems,
/// and undelivered posts. `analyser` is the one that the summaries are saved under.
pub fn copy_store(
    source: &dyn Store,
    target: &dyn Store,
    analyser: &str,
    report: &dyn Fn(CopyProgress),
) -> Result<CopyProgress> {
    copy_within(&every_trace(), source, target, analyser, report)
}

pub(crate) fn every_trace() -> RunQuery {
    let mut query = RunQuery::newest(0);
    query.all_traces = true;
    query
}

/// The same, for the traces that pass the filters of `scope`.
pub(crate) fn copy_within(
    scope: &RunQuery,
    source: &dyn Store,
    target: &dyn Store,
    analyser: &str,
    report: &dyn Fn(CopyProgress),
) -> Result<CopyProgress> {
    let mut runs = source.select(scope)?;
    // In order of arrival, which orders runs that began together, and keeps shared text near.
    runs.sort_unstable_by_key(|run| run.key);
    let mut query = every_trace();
    query.labels = Label::ALL.to_vec();
    let labelled = source.select(&query)?.iter().map(|run| run.id).collect();

    let mut copier = Copier {
        source,
        target,
        analyser,
        labelled,
        progress: CopyProgress {
            total_traces: runs.len(),
            ..CopyProgress::default()
        },
    };
    report(copier.progress);
    for group in runs.chunks(MAX_RUNS_AT_ONCE).flat_map(groups_by_weight) {
        copier.copy_runs(group)?;
        report(copier.progress);
    }

    let decided = target.entries(Shelf::Problems)?;
    for (name, value) in source.entries(Shelf::Problems)? {
        if !decided.contains_key(&name) {
            target.set_entry(Shelf::Problems, &name, Some(&value))?;
        }
    }
    for channel in [Channel::Webhook, Channel::Alert] {
        target.enqueue(channel, &source.outbox(channel, MAX_LIMIT)?)?;
    }

    let mut progress = copier.progress;
    let labelled_there = target.select(&query)?;
    let copied: HashSet<_> = runs.iter().map(|run| run.id).collect();
    let mut labelled = copier.labelled;
    labelled.extend(
        labelled_there
            .iter()
            .map(|run| run.id)
            .filter(|id| copied.contains(id)),
    );
    for id in labelled {
        progress.runs_with_other_labels += usize::from(!has_same_labels(source, target, id)?);
    }
    progress.other_decisions = count_other_decisions(source, target)?;
    progress.extra_traces = target
        .count(&every_trace())?
        .saturating_sub(runs.len() as u64);
    Ok(progress)
}

fn has_same_labels(source: &dyn Store, target: &dyn Store, id: TraceId) -> Result<bool> {
    let notes = source.notes(id)?;
    let copies = target.notes(id)?;
    let has_same_notes =
        notes.len() == copies.len() && notes.iter().all(|note| copies.contains(note));
    Ok(has_same_notes && source.is_pinned(id)? == target.is_pinned(id)?)
}

fn count_other_decisions(source: &dyn Store, target: &dyn Store) -> Result<usize> {
    let decided = source.entries(Shelf::Problems)?;
    let copies = target.entries(Shelf::Problems)?;
    Ok(copies
        .iter()
        .filter(|(id, decision)| decided.get(*id) != Some(decision))
        .count())
}

struct Copier<'a> {
    source: &'a dyn Store,
    target: &'a dyn Store,
    analyser: &'a str,
    /// The traces that have a note or a pin.
    labelled: HashSet<TraceId>,
    progress: CopyProgress,
}

impl Copier<'_> {
    fn copy_runs(&mut self, runs: &[ListedRun]) -> Result<()> {
        let (_, originals) = read(self.source, runs)?;
        let (mut tails, mut copies) = read(self.target, runs)?;

        let mut lacking = Vec::new();
        for (original, copy) in originals.iter().zip(&copies) {
            if !holds_all(copy, original) {
                lacking.push(original.clone());
            }
        }
        self.progress.found_traces += runs.len() - lacking.len();
        if !lacking.is_empty() {
            self.target.append(lacking)?;
            (tails, copies) = read(self.target, runs)?;
        }
        for (original, copy) in originals.iter().zip(&copies) {
            if !holds_all(copy, original) {
                return Err(StoreError::BadCopy(original.id));
            }
        }

        self.copy_summaries(runs, &tails, &copies)?;
        for original in &originals {
            // One that is empty has been deleted since it was listed.
            let has_records = !original.spans.is_empty() || !original.logs.is_empty();
            if has_records && self.labelled.contains(&original.id) {
                self.copy_labels(original.id)?;
            }
        }
        self.progress.verified_traces += runs.len();
        Ok(())
    }

    /// Were the runs analysed anew, their old findings would be posted as news.
    fn copy_summaries(&self, runs: &[ListedRun], tails: &[Tail], copies: &[Trace]) -> Result<()> {
        let summaries = self.source.summaries(runs)?.into_iter();
        let mut summaries: HashMap<_, _> = summaries.map(|run| (run.trace_id, run)).collect();
        let steps = self.source.outlines(runs, Section::Steps)?;
        let spans = self.source.outlines(runs, Section::Spans)?;
        let outlines = steps.into_iter().zip(spans).map(|(steps, spans)| {
            Some(Outline {
                steps: steps?,
                spans: spans?,
            })
        });

        let mut analysed = Vec::new();
        for ((tail, copy), outline) in tails.iter().zip(copies).zip(outlines) {
            let Some(summary) = summaries.remove(&tail.id) else {
                continue;
            };
            // An agent's run gets its outline when it is finished.
            let is_unfinished =
                summary.outcome == Outcome::Running || (summary.is_agent_run && outline.is_none());
            let has_grown =
                summary.span_count != copy.spans.len() || summary.log_count != copy.logs.len();
            analysed.push(Analysed {
                review_at_ns: (is_unfinished || has_grown).then(now_ns),
                summary,
                version: tail.version(),
                revision: Some(tail.revision()),
                outline,
                weight_bytes: tail.weight_bytes(),
            });
        }
        self.target
            .save(&analysed, self.analyser, self.target.version())
    }

    fn copy_labels(&mut self, id: TraceId) -> Result<()> {
        let notes = self.source.notes(id)?;
        let noted = self.target.notes(id)?;
        for (subject, note) in &notes {
            // Someone may have edited the note since an earlier copy.
            if noted.iter().any(|(known, _)| known == subject) {
                continue;
            }
            self.target.annotate(id, subject, note)?;
            if !self
                .target
                .notes(id)?
                .contains(&(subject.clone(), note.clone()))
            {
                return Err(StoreError::BadCopy(id));
            }
        }
        self.progress.notes += notes.len();

        if self.source.is_pinned(id)? {
            self.target.pin(id, true)?;
            if !self.target.is_pinned(id)? {
                return Err(StoreError::BadCopy(id));
            }
            self.progress.pins += 1;
        }
        Ok(())
    }
}

fn read(store: &dyn Store, runs: &[ListedRun]) -> Result<(Vec<Tail>, Vec<Trace>)> {
    let mut tails: Vec<_> = runs.iter().map(|run| Tail::new(run.id)).collect();
    let traces = store.follow(&mut Vec::from_iter(&mut tails))?;
    Ok((tails, traces))
}

/// The copy may have more, if senders already reach the target.
fn holds_all(copy: &Trace, original: &Trace) -> bool {
    if copy == original {
        return true;
    }
    let spans: HashMap<_, _> = copy.spans.iter().map(|span| (span.id, span)).collect();
    original
        .spans
        .iter()
        .all(|span| spans.get(&span.id) == Some(&span))
        && original.logs.iter().all(|log| copy.logs.contains(log))
}

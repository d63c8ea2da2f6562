//! What a detector is given, and what all detectors share in writing a finding.

use std::collections::{BTreeMap, BTreeSet};

use backtrail_domain::{Exception, Finding, Run, Step, Timing, text};

use super::thresholds::Thresholds;

/// A long run that is wrong everywhere still gets a summary that one can read.
pub(super) const MAX_FINDINGS_PER_DETECTOR: usize = 5;
pub(super) const NANOS_PER_MILLI: u64 = 1_000_000;
const MAX_NAME_CHARS: usize = 60;

pub(super) trait Detector {
    /// The most important findings come first, since only the first few are kept.
    fn detect(&self, evidence: &Evidence) -> Vec<Finding>;
}

pub(super) struct Evidence<'a> {
    pub(super) run: &'a Run,
    pub(super) circumstances: &'a Circumstances,
    pub(super) thresholds: &'a Thresholds,
}

/// What the steps alone do not tell.
pub(crate) struct Circumstances {
    /// Set for a run that has not ended.
    pub(crate) idle: Option<Idle>,
    /// Set for a run that ended in one.
    pub(crate) exception: Option<Exception>,
    /// For each step, how often the sender tried it before recording the outcome.
    pub(crate) attempts: Vec<u64>,
}

/// How long an unfinished run has been quiet.
#[derive(Clone, Copy)]
pub(crate) struct Idle {
    pub(crate) since_ns: u64,
    pub(crate) now_ns: u64,
}

impl<'a> Evidence<'a> {
    /// The run's steps, without calls of exempt tools.
    pub(super) fn steps(&self) -> impl DoubleEndedIterator<Item = &'a Step> + use<'a> {
        let thresholds = self.thresholds;
        let is_exempt = |step: &Step| {
            step.tool()
                .is_some_and(|call| thresholds.is_exempt(&call.name))
        };
        self.run.steps.iter().filter(move |step| !is_exempt(step))
    }

    /// [`Self::steps`], lane by lane.
    pub(super) fn lanes(&self) -> impl Iterator<Item = Vec<&'a Step>> + use<'a> {
        let mut lanes: BTreeMap<usize, Vec<&Step>> = BTreeMap::new();
        for step in self.steps() {
            lanes.entry(step.lane).or_default().push(step);
        }
        lanes.into_values()
    }

    pub(super) fn attempts(&self, step: &Step) -> u64 {
        self.circumstances.attempts[step.number - 1]
    }

    /// Charges a finding with the tokens, cost and time of the steps that were wasted, and of the
    /// model calls that asked for them.
    pub(super) fn charge(&self, finding: &mut Finding, wasted: impl IntoIterator<Item = usize>) {
        let mut numbers = BTreeSet::new();
        for step in wasted
            .into_iter()
            .filter_map(|number| self.run.step(number))
        {
            numbers.insert(step.number);
            numbers.extend(step.requested_by);
        }
        let steps: Vec<&Step> = numbers
            .into_iter()
            .filter_map(|number| self.run.step(number))
            .collect();

        let tokens = steps.iter().map(|step| step.usage().total());
        finding.wasted_tokens = tokens.fold(0, u64::saturating_add);
        finding.wasted_usd = cost_usd(&steps);
        finding.wasted_ms = busy_ns(&steps) / NANOS_PER_MILLI;
    }
}

/// `None` when any of the model calls has no known price.
fn cost_usd(steps: &[&Step]) -> Option<f64> {
    let mut total = 0.0;
    for step in steps.iter().filter(|step| step.model().is_some()) {
        total += step.cost_usd?;
    }
    Some(total)
}

/// The time taken by steps in start order. Where they overlap, it counts once.
fn busy_ns(steps: &[&Step]) -> u64 {
    let mut total_ns: u64 = 0;
    let mut counted_until_ns = 0;
    for step in steps.iter().filter(|step| step.timing != Timing::Unknown) {
        let uncounted_from_ns = step.start_ns.max(counted_until_ns);
        total_ns = total_ns.saturating_add(step.end_ns.saturating_sub(uncounted_from_ns));
        counted_until_ns = counted_until_ns.max(step.end_ns);
    }
    total_ns
}

/// A tool's or model's name as a finding quotes it: on one line, and not too long.
pub(super) fn short_name(name: &str) -> String {
    text::excerpt(name, MAX_NAME_CHARS)
}

pub(super) fn step_numbers(steps: &[&Step]) -> Vec<usize> {
    steps.iter().map(|step| step.number).collect()
}

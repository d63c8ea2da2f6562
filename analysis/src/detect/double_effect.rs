//! A call that changes something, made twice with the same arguments.

use backtrail_domain::{Finding, FindingKind, Step, Summary, TraceId, Write};
use foldhash::HashMap;

use super::evidence::{Detector, Evidence, MAX_FINDINGS_PER_DETECTOR, short_name};
use super::thresholds::Thresholds;
use super::undoing::{is_opposite, is_undoing};
use super::writes;

/// A write that is repeated within one run.
pub(super) struct DoubleEffect;

impl Detector for DoubleEffect {
    fn detect(&self, evidence: &Evidence) -> Vec<Finding> {
        let mut steps_by_digest: HashMap<String, Vec<usize>> = HashMap::default();
        for write in writes::find(evidence) {
            steps_by_digest
                .entry(write.digest)
                .or_default()
                .push(write.step);
        }

        let mut findings: Vec<Finding> = steps_by_digest
            .into_values()
            .filter_map(|steps| finding_for_repeats(evidence, &steps))
            .collect();
        findings.sort_by_key(|finding| finding.steps[0]);
        findings
    }
}

/// `steps` all made the same write. Gives `None` if it was made only once.
fn finding_for_repeats(evidence: &Evidence, steps: &[usize]) -> Option<Finding> {
    let (&first, repeats) = steps.split_first()?;
    let &first_repeat = repeats.first()?;

    let message = describe_repeats(evidence.run.step(first)?, steps.len());
    let mut finding = Finding::new(FindingKind::DoubleEffect, steps.to_vec(), message);
    finding.onset = Some(first_repeat);
    evidence.charge(&mut finding, repeats.iter().copied());
    Some(finding)
}

fn describe_repeats(first: &Step, count: usize) -> String {
    let times = match count {
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    };
    let first_outcome = match first.error() {
        Some(_) => "failed in a way that may still have taken effect",
        None => "had already succeeded",
    };
    format!(
        "{} ran {times} with the same arguments, though step {} {first_outcome}.",
        short_name(first.name()),
        first.number
    )
}

/// Findings for the writes of `run` that an earlier run of its conversation had made already.
pub fn repeated_across(
    run: &Summary,
    conversation: &[Summary],
    thresholds: &Thresholds,
) -> Vec<Finding> {
    if is_replay(run) || thresholds.is_disabled(FindingKind::DoubleEffect) {
        return Vec::new();
    }
    let earlier_writes = EarlierWrites::before(run, conversation);
    run.writes
        .iter()
        .filter_map(|write| earlier_writes.finding_for(write))
        .take(MAX_FINDINGS_PER_DETECTOR)
        .collect()
}

/// A replay or fork repeats its original's writes on purpose.
fn is_replay(run: &Summary) -> bool {
    run.parent.is_some()
}

struct EarlierWrites<'a> {
    by_digest: HashMap<&'a str, EarlierWrite<'a>>,
}

struct EarlierWrite<'a> {
    tool: &'a str,
    run: TraceId,
    step: usize,
}

impl<'a> EarlierWrites<'a> {
    fn before(run: &Summary, conversation: &'a [Summary]) -> Self {
        // The id breaks ties, so that of two runs exactly one is the earlier.
        let place = |run: &Summary| (run.start_unix_ms, run.trace_id);
        let mut runs: Vec<&Summary> = conversation
            .iter()
            .filter(|other| !is_replay(other) && place(other) < place(run))
            .collect();
        runs.sort_by_key(|run| place(run));

        let mut by_digest = HashMap::default();
        for earlier_run in runs {
            forget_undone(&mut by_digest, earlier_run);
            for write in &earlier_run.writes {
                let earlier_write = EarlierWrite {
                    tool: &write.tool,
                    run: earlier_run.trace_id,
                    step: write.step,
                };
                by_digest.insert(write.digest.as_str(), earlier_write);
            }
        }
        forget_undone(&mut by_digest, run);
        Self { by_digest }
    }

    fn finding_for(&self, write: &Write) -> Option<Finding> {
        let earlier = self.by_digest.get(write.digest.as_str())?;
        let message = format!(
            "{} ran with the same arguments earlier in this conversation, at step {} of run {}.",
            short_name(&write.tool),
            earlier.step,
            earlier.run.short()
        );
        let mut finding = Finding::new(FindingKind::DoubleEffect, vec![write.step], message);
        finding.tool = Some(short_name(&write.tool));
        Some(finding)
    }
}

/// A summary does not say what its calls undid, so every write that they may have is forgotten.
fn forget_undone(writes: &mut HashMap<&str, EarlierWrite>, run: &Summary) {
    let tools = run
        .tools
        .iter()
        .filter(|tool| !run.failed_tools.contains(tool));
    for tool in tools.filter(|tool| is_undoing(tool)) {
        writes.retain(|_, write| !is_opposite(tool, write.tool));
    }
}

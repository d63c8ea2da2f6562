//! Finds what is wrong with a run. Each detector is one small type, and none calls a model.
//!
//! Invariants: content that the trace did not record is never a repeat, and the cost is linear in
//! the steps.

mod caps;
mod cause;
mod crash;
mod double_effect;
mod evidence;
mod faults;
mod stall;
mod thresholds;
mod timing;
mod tool_names;
mod undoing;
mod writes;

use backtrail_domain::{Finding, Run};

pub use self::double_effect::repeated_across;
pub(crate) use self::evidence::{Circumstances, Idle};
use self::evidence::{Detector, Evidence, MAX_FINDINGS_PER_DETECTOR};
pub use self::stall::{StallRules, StallWatch};
pub use self::thresholds::Thresholds;

/// The gravest first, which is the order of a run's findings.
const DETECTORS: [&dyn Detector; 10] = [
    &double_effect::DoubleEffect,
    &stall::GoingInCircles,
    &caps::TurnCap,
    &crash::Crash,
    &timing::Silence,
    &timing::SlowStep,
    &faults::RetryStorm,
    &faults::BadToolCall,
    &caps::ContextGrowth,
    &faults::IgnoredError,
];

/// The most steps that a summary lists in one place, so that it stays small for any run.
const MAX_STEPS_LISTED: usize = 1000;

/// Adds the findings to a run's summary, and notes when silence would next change them.
pub(crate) fn review(run: &mut Run, circumstances: &Circumstances, thresholds: &Thresholds) {
    let evidence = Evidence {
        run,
        circumstances,
        thresholds,
    };
    let findings = findings(&evidence);
    let silence_due_ns = timing::silence_due_ns(&evidence);

    // Only later runs of the same conversation are checked against a run's writes.
    if run.summary.conversation_id.is_some() {
        let mut writes = writes::find(&evidence);
        writes.truncate(MAX_STEPS_LISTED);
        run.summary.writes = writes;
    }
    run.summary.stalled = findings.iter().any(|finding| finding.kind.is_stall());
    run.summary.findings = findings;
    run.review_at_ns = [run.review_at_ns, silence_due_ns]
        .into_iter()
        .flatten()
        .min();
}

fn findings(evidence: &Evidence) -> Vec<Finding> {
    let mut all = Vec::new();
    for detector in DETECTORS {
        let mut findings = detector.detect(evidence);
        findings.retain(|finding| !evidence.thresholds.is_disabled(finding.kind));
        findings.truncate(MAX_FINDINGS_PER_DETECTOR);
        all.extend(findings);
    }
    for finding in &mut all {
        finding.steps.truncate(MAX_STEPS_LISTED);
        cause::add(finding, evidence.run);
    }
    all
}

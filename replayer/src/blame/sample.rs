//! What one fork says about its checkpoint, and how far a few of them can be trusted.

use std::sync::Arc;

use backtrail_analysis::{Recording, Settings};
use backtrail_domain::{ModelError, Run, Step, Trace};

use backtrail_providers::Finish;

use crate::report::{Report, Trial, Verdict};
use crate::suite::{Expect, Judge};

/// A request that the model finds too long or malformed is the agent's own doing.
const BAD_REQUEST: u16 = 400;

pub enum Sample {
    Well,
    /// With the first expectation that does not hold.
    Badly(String),
    /// The live model failed, which says nothing about the checkpoint.
    ModelFailed(String),
    /// The program did not get as far as the checkpoint in the way that it had.
    Diverged {
        step: usize,
        field: String,
    },
}

impl Sample {
    /// Judges a fork, and gives what it cost, if every live call has a price and token counts.
    pub fn of(
        trial: &Trial,
        recorded: &Recording,
        earlier: &[Arc<Recording>],
        expect: &Expect,
        settings: &Settings,
    ) -> (Self, Option<f64>) {
        let run = Recording::of(trial.trace.clone(), settings).run;
        let paid_for = run
            .steps
            .iter()
            .filter(|step| step.model().is_some() && !step.replayed && step.error().is_none());
        let cost_usd = paid_for.map(|step| step.cost_usd).sum();

        let sample = if let Verdict::Diverged(divergence) = &trial.report.verdict {
            Self::Diverged {
                step: divergence.step,
                field: divergence.difference.field.clone(),
            }
        } else if let Some(failure) =
            last_live_failure(trial, &run).filter(|failure| failure.status != Some(BAD_REQUEST))
        {
            Self::ModelFailed(failure.message)
        } else {
            let unmet = Judge::new(trial, recorded, earlier, settings).unmet(expect);
            unmet
                .into_iter()
                .next()
                .or_else(|| lack_of_answer(trial, &run))
                .map_or(Self::Well, Self::Badly)
        };
        (sample, cost_usd)
    }
}

/// A program may well exit 0 after a reply that is empty, refused or cut short.
fn lack_of_answer(trial: &Trial, run: &Run) -> Option<String> {
    let call = run
        .steps
        .iter()
        .rev()
        .find_map(Step::model)
        .filter(|call| call.error.is_none())?;
    // A program's own spans may leave the reason out.
    let reason = trial
        .report
        .last_live_finish
        .as_ref()
        .or(call.finish_reason.as_ref());
    if let Some(reason) = reason
        && Finish::named(reason) != Finish::Whole
    {
        return Some(format!("the model's last reply ended with `{reason}`"));
    }
    let is_empty = call.output.is_some()
        && call.requests().next().is_none()
        && call.text().is_none_or(|text| text.trim().is_empty());
    let has_no_answer = run
        .summary
        .final_answer
        .as_deref()
        .is_none_or(|answer| answer.trim().is_empty());
    (is_empty || has_no_answer && call.output.is_none())
        .then(|| "the model's last reply is empty".to_owned())
}

/// Whether a run meets the expectation as it was recorded.
pub fn is_well_as_recorded(
    recording: &Recording,
    earlier: &[Arc<Recording>],
    expect: &Expect,
    settings: &Settings,
) -> bool {
    let mut trace = Trace::new(recording.run.summary.trace_id);
    trace.spans = recording.spans().to_vec();
    let trial = Trial::new(Report::of_replay(recording), trace);
    matches!(
        Sample::of(&trial, recording, earlier, expect, settings),
        (Sample::Well, _)
    )
}

fn last_live_failure(trial: &Trial, run: &Run) -> Option<ModelError> {
    if trial.program_end.is_some() {
        return trial.report.last_live_failure.clone();
    }
    let mut live_steps = run.steps.iter().filter(|step| !step.replayed);
    let call = live_steps
        .rfind(|step| step.model().is_some())
        .and_then(Step::model)?;
    Some(ModelError {
        status: call.http_status,
        message: call.error.clone()?,
    })
}

/// Where the chance of ending well lies, with 95% confidence. This is Wilson's interval, which
/// unlike the plain one stays sensible for few samples and for none or all of them well.
pub fn interval(well: usize, samples: usize) -> [f64; 2] {
    const Z: f64 = 1.96;
    if samples == 0 {
        return [0.0, 1.0];
    }
    let well = well as f64;
    let samples = samples as f64;
    let centre = (well + Z * Z / 2.0) / (samples + Z * Z);
    let margin = Z / (samples + Z * Z) * (well * (samples - well) / samples + Z * Z / 4.0).sqrt();
    [(centre - margin).max(0.0), (centre + margin).min(1.0)]
}

//! Replaces the recording of a test whose agent now asks something else.
//!
//! Invariant: a recording is replaced only by one with which its test passes, with no model.

use std::sync::Arc;

use backtrail_analysis::Recording;
use backtrail_domain::{Trace, text};
use backtrail_harness_lite::Ending;
use backtrail_replayer::suite::{self, Expect};
use backtrail_replayer::{EndingRule, OnChange};

use super::recording_file;
use super::running::{Test, Tried};
use crate::error::{Error, Result};
use crate::import::read_trace;
use crate::replay::{Fork, Plan, Runner, Trial, Verdict};
use crate::workspace::Workspace;

/// Where the answers to changed requests come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Renewal {
    /// From the old recording.
    Accept,
    /// From the live model.
    Record,
}

pub struct Renewed {
    /// The new recording was kept if this has passed.
    pub tried: Tried,
    pub live_model_calls: usize,
    pub cost_usd: Option<f64>,
    /// The new run was good, and `tried` is its own replay.
    pub was_replayed: bool,
}

impl Test {
    /// `diverged` is the test's run against its old recording.
    pub fn renew(&self, diverged: &Tried, how: Renewal, workspace: &Workspace) -> Result<Renewed> {
        if how == Renewal::Accept {
            self.check_can_accept(diverged)?;
        }
        let old = read_trace(&self.recording_path())?;
        let recording = Arc::new(Recording::of(old.clone(), &self.settings));
        let mut plan = self.plan()?;
        let mut expect = self.case.expect.clone();
        let trial = match how {
            Renewal::Accept => {
                plan.on_change = OnChange::Accept;
                self.replay(&recording, &plan)?
            }
            Renewal::Record => {
                plan.on_change = OnChange::GoLive;
                plan.ending = EndingRule::Any;
                expect.get_or_insert_with(|| Expect::no_worse_than(&recording.run.summary));
                self.go_live(&recording, &plan, diverged, workspace)?
            }
        };

        let new_run = Recording::of(trial.trace.clone(), &workspace.config.analysis).run;
        let mut renewed = Renewed {
            live_model_calls: trial.report.live_model_calls,
            cost_usd: new_run.summary.cost_usd,
            tried: self.judge(trial, &recording, &plan, expect.as_ref()),
            was_replayed: false,
        };
        if !renewed.tried.has_passed() {
            return Ok(renewed);
        }

        let new = redacted_like(renewed.tried.trial.trace.clone(), &old, workspace)?;
        let reworded = match how {
            Renewal::Accept => suite::reworded(&old, &new),
            Renewal::Record => None,
        };
        renewed.was_replayed = true;
        for candidate in reworded.into_iter().chain([suite::renewed(new, &old)]) {
            renewed.tried =
                self.run_on(&Arc::new(Recording::of(candidate.clone(), &self.settings)))?;
            if renewed.tried.has_passed() {
                recording_file::rewrite(&self.recording_path(), &candidate)?;
                break;
            }
        }
        Ok(renewed)
    }

    /// For a harness run that replays up to a reply that it cannot use, the step of its last model
    /// call. A fix such as a higher `max_output_tokens` changes no prompt, so nothing diverges.
    pub fn unanswered_step(&self, tried: &Tried) -> Option<usize> {
        if self.has_program() || tried.has_diverged() {
            return None;
        }
        let run = Recording::of(tried.trial.trace.clone(), &self.settings).run;
        if !Ending::is_for_want_of_reply(run.summary.stop_reason.as_deref()?) {
            return None;
        }
        let last_call = run.steps.iter().rfind(|step| step.model().is_some())?;
        Some(last_call.number)
    }

    /// The recorded answers followed from the old result. With them, a tool that is broken again would
    /// seem to lead to the good ending.
    fn check_can_accept(&self, diverged: &Tried) -> Result<()> {
        let Verdict::Diverged(divergence) = &diverged.trial.report.verdict else {
            return Ok(());
        };
        if self.case.expect.is_none() || divergence.tool_step.is_none() {
            return Ok(());
        }
        Err(Error::conflict(
            "a tool's result has changed, so the recorded answers cannot show that `expect` still holds",
            "nothing was written; if the change is meant, ask the model about it with --record",
        ))
    }

    fn go_live(
        &self,
        recording: &Arc<Recording>,
        plan: &Plan,
        diverged: &Tried,
        workspace: &Workspace,
    ) -> Result<Trial> {
        let first_live_step = match &diverged.trial.report.verdict {
            Verdict::Diverged(divergence) => Some(divergence.step),
            _ => self.unanswered_step(diverged),
        };
        let Some(at) = first_live_step.filter(|_| !self.has_program()) else {
            return self.replay(recording, plan);
        };
        let fork = Fork {
            at,
            ..Fork::default()
        };
        workspace.fork(
            recording,
            plan,
            &fork,
            Runner::Harness(self.agent_file().as_deref()),
        )
    }
}

fn redacted_like(new: Trace, old: &Trace, workspace: &Workspace) -> Result<Trace> {
    let new = recording_file::redacted(suite::standalone(new), workspace)?;
    if let Some(hidden) = suite::unredacted_text(&new, old) {
        return Err(Error::conflict(
            format!(
                "the new recording would show what the old one hides in “{}”",
                text::excerpt(&hidden, 120)
            ),
            "nothing was written; give --config the file whose [redaction] patterns removed it",
        ));
    }
    Ok(new)
}

//! One tool call: hook, approval, intent, attempts, hook, outcome.
//!
//! A process may stop between any two of these. The next one goes on from the call's [`Stage`].
//!
//! Invariant: an `unsafe` tool never runs while an earlier attempt of the same step may have.

mod approval;
mod attempts;
mod doubt;
mod hooks;
mod job;

use self::approval::Approval;
use self::attempts::EarlierAttempt;
use self::doubt::{Resolution, in_doubt};
use self::job::Job;
use super::{Actor, Driver, Halt};
use crate::definition::Effect;
use crate::journal::{DELEGATED, OpenCall, Place, Record, Stage};
use crate::machine::{Handling, ToolEffect, ToolOutcome};

/// Stands as the idempotency key of a call that was answered from a recording.
const REPLAYED: &str = "replayed";

impl Driver<'_> {
    pub(super) fn call_tool(
        &self,
        call: &ToolEffect,
        place: Place,
        actor: Actor,
    ) -> Result<ToolOutcome, Halt> {
        if let Some(outcome) = self.journal.lock().state.outcomes.get(&call.key) {
            return Ok(outcome.clone());
        }

        let recorded = self.intercept(|interceptor| interceptor.tool(call))?;
        let replayed = recorded.is_some();
        let outcome = match recorded {
            Some((arguments, outcome)) => {
                // Only an intent can tell the new trace that a hook rewrote the arguments.
                if arguments != call.arguments {
                    self.record_intent(call, &place, &arguments, REPLAYED)?;
                }
                outcome
            }
            None => self.call_live(call, &place, actor)?,
        };

        if let Some(folder) = self.folder
            && outcome.output.len() > actor.revision.definition.context.max_output_bytes
        {
            folder.save_output(&call.key, &outcome.output)?;
        }
        self.record(Record::ToolFinished {
            call: call.clone(),
            place,
            outcome: outcome.clone(),
            replayed,
        })?;
        Ok(outcome)
    }

    fn call_live(
        &self,
        call: &ToolEffect,
        place: &Place,
        actor: Actor,
    ) -> Result<ToolOutcome, Halt> {
        match &call.handling {
            Handling::Settled(outcome) => Ok(outcome.clone()),
            Handling::Delegate => {
                self.record_intent(call, place, &call.arguments, DELEGATED)?;
                self.delegate(call, actor)
            }
            Handling::Run | Handling::RunOnceApproved => self.run_tool(call, place, actor),
        }
    }

    fn run_tool(
        &self,
        call: &ToolEffect,
        place: &Place,
        actor: Actor,
    ) -> Result<ToolOutcome, Halt> {
        let open_call = self.journal.lock().state.open_calls.get(&call.key).cloned();
        let Some(tool) = actor.agent.tools.get(&call.name) else {
            if open_call.as_ref().is_some_and(OpenCall::is_in_doubt) {
                return Err(in_doubt(call, "the tool is gone from the agent"));
            }
            return Ok(ToolOutcome::unavailable(&call.name));
        };

        let job = Job {
            driver: self,
            agent: actor.agent,
            tool,
            call,
            place,
            rules: actor.revision.definition.rules,
            arguments: call.arguments.clone(),
        };
        match open_call {
            Some(open_call) => resume(job, open_call),
            None => start(job, None),
        }
    }
}

/// Takes a call that was never intended through every stage.
fn start(mut job: Job, stage: Option<Stage>) -> Result<ToolOutcome, Halt> {
    job.arguments = match hooks::before_tool(&job) {
        Ok(arguments) => arguments,
        Err(veto) => return Ok(veto),
    };
    if let Approval::Denied(denial) = approval::check(&job, stage)? {
        return Ok(denial);
    }
    let outcome = attempts::run(&job, EarlierAttempt::RuledOut)?;
    hooks::after_tool(&job, outcome)
}

/// Goes on with a call that an earlier process began.
fn resume(job: Job, open_call: OpenCall) -> Result<ToolOutcome, Halt> {
    if !open_call.stage.was_intended() {
        return start(job, Some(open_call.stage));
    }

    // Once intended, a call is fixed: no hook changes it and nobody is asked again.
    let job = Job {
        arguments: open_call.arguments,
        ..job
    };
    let outcome = match open_call.stage {
        Stage::Returned(outcome) => outcome,
        Stage::NotHappened => attempts::run(&job, EarlierAttempt::RuledOut)?,
        _ => resume_interrupted(&job)?,
    };
    hooks::after_tool(&job, outcome)
}

/// Goes on with a call that has an intent and no outcome.
fn resume_interrupted(job: &Job) -> Result<ToolOutcome, Halt> {
    doubt::await_command(job)?;
    match job.call.effect {
        Effect::Read => attempts::run(job, EarlierAttempt::RuledOut),
        Effect::Idempotent => attempts::run(job, EarlierAttempt::InDoubt),
        Effect::Unsafe => match doubt::look_up(job, "the process stopped while it ran")? {
            Resolution::Happened(outcome) => Ok(outcome),
            Resolution::NotHappened => attempts::run(job, EarlierAttempt::RuledOut),
        },
    }
}

//! Runs a tool, and runs it again after a failure where its effect allows that.

use std::fs;

use super::doubt::{self, Resolution};
use super::job::Job;
use crate::action::{Failure, Invocation};
use crate::definition::Effect;
use crate::journal::Record;
use crate::machine::{ToolError, ToolOutcome};
use crate::perform::Halt;
use crate::rules::Rules;

/// The agent's `retries` can lower this for tools, but not raise it.
const MAX_ATTEMPTS: u32 = 3;

/// Whether an earlier attempt of the same step may have changed something.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EarlierAttempt {
    RuledOut,
    InDoubt,
}

/// Records the intent, and then makes the attempts.
pub(super) fn run(job: &Job, earlier: EarlierAttempt) -> Result<ToolOutcome, Halt> {
    let driver = job.driver;
    let lock_file = match driver.folder {
        Some(folder) => Some(folder.create_lock_file(&job.call.key)?),
        None => None,
    };
    let idempotency_key = job.idempotency_key();
    driver.record_intent(job.call, job.place, &job.arguments, &idempotency_key)?;

    let mut invocation = job.invocation(&idempotency_key);
    invocation.lock_file = lock_file.as_deref();
    let outcome = run_with_retries(job, &invocation, earlier)?;

    // After a halt the file stays, to show the next process whether the command still runs.
    if let Some(lock_file) = lock_file {
        let _ = fs::remove_file(lock_file);
    }
    Ok(outcome)
}

fn run_with_retries(
    job: &Job,
    invocation: &Invocation,
    mut earlier: EarlierAttempt,
) -> Result<ToolOutcome, Halt> {
    let mut failed_attempts = 0;
    loop {
        let failure = match job.tool.action.run(invocation) {
            Ok(output) => return Ok(ToolOutcome::ok(job.scrub(&output))),
            Err(failure) => failure,
        };
        failed_attempts += 1;
        if matches!(failure, Failure::Ambiguous(_)) && job.call.effect != Effect::Read {
            earlier = EarlierAttempt::InDoubt;
        }

        let outcome = failed_outcome(job, &failure);
        if !may_retry(job, &failure, failed_attempts) {
            return match earlier {
                EarlierAttempt::RuledOut => Ok(outcome),
                EarlierAttempt::InDoubt => give_up_in_doubt(job, outcome),
            };
        }
        record_failed_attempt(job, &outcome)?;
        job.agent.retries.back_off(failed_attempts, None);
    }
}

fn may_retry(job: &Job, failure: &Failure, failed_attempts: u32) -> bool {
    let is_unsafe = job.call.effect == Effect::Unsafe;
    let may_run_again = match failure {
        Failure::Failed(_) => false,
        Failure::Transient(_) => !is_unsafe || job.rules >= Rules::Second,
        Failure::Ambiguous(_) => !is_unsafe,
    };
    may_run_again && failed_attempts < job.agent.retries.attempts.min(MAX_ATTEMPTS)
}

/// The model hears of the failure only once the call is known not to have happened. It would ask
/// again, under a new idempotency key, and so could repeat the effect.
fn give_up_in_doubt(job: &Job, failure: ToolOutcome) -> Result<ToolOutcome, Halt> {
    record_failed_attempt(job, &failure)?;
    doubt::await_command(job)?;
    match doubt::look_up(job, &failure.output)? {
        Resolution::Happened(outcome) => Ok(outcome),
        Resolution::NotHappened => Ok(failure),
    }
}

fn failed_outcome(job: &Job, failure: &Failure) -> ToolOutcome {
    let error = match failure {
        Failure::Ambiguous(_) => ToolError::Timeout,
        Failure::Failed(_) | Failure::Transient(_) => ToolError::ToolError,
    };
    ToolOutcome::failed(error, job.scrub(failure.message()))
}

fn record_failed_attempt(job: &Job, failure: &ToolOutcome) -> Result<(), Halt> {
    job.driver.record(Record::AttemptFailed {
        key: job.call.key.clone(),
        error: failure.output.clone(),
    })?;
    Ok(())
}

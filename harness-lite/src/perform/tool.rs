//! A tool call: hook, approval, intent, attempts, hook, outcome.
//!
//! Invariant: an `unsafe` tool never runs while an earlier attempt of the same step may have.

use std::path::PathBuf;
use std::time::Duration;

use backtrail_domain::{Json, Outcome, json, text};
use serde_json::json;

use super::{Actor, Driver, Halt, back_off};
use crate::agent::digest;
use crate::error::at;
use crate::journal::record::Place;
use crate::journal::{Record, Stage, lock_within, private_file};
use crate::machine::{DENIED, Handling, ToolEffect, ToolError, ToolOutcome};
use crate::{Effect, Ending, Failure, Invocation, Tool};

const HOOK_TIMEOUT: Duration = Duration::from_secs(60);

/// A call with what it takes to make it.
struct Job<'a> {
    call: &'a ToolEffect,
    place: &'a Place,
    tool: &'a Tool,
    actor: Actor<'a>,
    arguments: Json,
}

impl Job<'_> {
    fn digest(&self) -> String {
        digest(&[&self.call.name, &json::canonical(&self.arguments).to_string()])
    }
}

pub(super) fn unavailable(call: &ToolEffect) -> ToolOutcome {
    ToolOutcome::failed(ToolError::NotRun, format!("{} is not available.", call.name))
}

impl Driver<'_> {
    pub(super) fn tool(&self, call: &ToolEffect, place: Place, actor: Actor) -> Result<ToolOutcome, Halt> {
        if let Some(known) = self.journal.lock().state.outcomes.get(&call.key) {
            return Ok(known.clone());
        }
        let recorded = self.intercept(|interceptor| interceptor.tool(call))?;
        let replayed = recorded.is_some();
        let intent = |arguments: Json, idempotency_key| Record::ToolIntended {
            call: call.clone(),
            place: place.clone(),
            arguments,
            idempotency_key,
        };
        let outcome = match (recorded, &call.handling, actor.agent.tools.get(&call.name)) {
            (Some((arguments, outcome)), ..) => {
                if arguments != call.arguments {
                    self.record(intent(arguments, "replayed".to_owned()))?;
                }
                outcome
            }
            (None, Handling::Settled(outcome), _) => outcome.clone(),
            (None, Handling::Delegate, _) => {
                self.record(intent(call.arguments.clone(), String::new()))?;
                self.delegate(call, actor)?
            }
            (None, _, Some(tool)) => {
                self.run(Job { call, place: &place, tool, actor, arguments: call.arguments.clone() })?
            }
            (None, _, None)
                if self
                    .journal
                    .lock()
                    .state
                    .pending()
                    .iter()
                    .any(|open| open.call == call.key && open.idempotency_key.is_some()) =>
            {
                return Err(uncertain(call, "the tool is gone from the agent"));
            }
            (None, _, None) => unavailable(call),
        };
        if let Some(path) =
            self.file(call, "txt").filter(|_| outcome.output.len() > actor.definition.context.max_output_bytes)
        {
            private_file(&path).and_then(|_| std::fs::write(&path, &outcome.output)).map_err(at(&path))?;
        }
        self.record(Record::ToolFinished { call: call.clone(), place, outcome: outcome.clone(), replayed })?;
        Ok(outcome)
    }

    fn run(&self, mut job: Job) -> Result<ToolOutcome, Halt> {
        let open = self.journal.lock().state.open.get(&job.call.key).cloned();
        let stage = open.as_ref().map(|open| open.stage.clone());
        let mut settled = None;
        match stage {
            // Once intended, the call is fixed: no hook changes it and nobody is asked again.
            Some(stage @ (Stage::Intended { .. } | Stage::NotHappened | Stage::Returned(_))) => {
                job.arguments = open.map_or(job.arguments, |open| open.arguments);
                settled = match stage {
                    Stage::Returned(outcome) => Some(outcome),
                    Stage::Intended { .. } => self.settle(&job, "the process stopped while it ran")?,
                    _ => None,
                };
            }
            stage => {
                if let Some(refusal) = self
                    .hook_before(&mut job)
                    .map_or_else(|| self.await_approval(&job, stage), |veto| Ok(Some(veto)))?
                {
                    return Ok(refusal);
                }
            }
        }
        let outcome = settled.map_or_else(|| self.attempt(&job), Ok)?;
        self.hook_after(&job, outcome)
    }

    /// `Some` when the hook vetoes the call. A hook that breaks vetoes too.
    fn hook_before(&self, job: &mut Job) -> Option<ToolOutcome> {
        let input = json!({"tool": job.call.name, "arguments": job.arguments});
        match job.actor.agent.before_tool.as_ref()?.run(&self.invocation(&input, "", HOOK_TIMEOUT)) {
            Ok(answer) => {
                job.arguments = json::first(&json::decode(&self.scrub(&answer)), &["arguments"])?.clone();
                None
            }
            Err(failure) => Some(ToolOutcome::failed(
                ToolError::Vetoed,
                format!("The call was not allowed: {}", self.scrub(failure.message())),
            )),
        }
    }

    fn hook_after(&self, job: &Job, outcome: ToolOutcome) -> Result<ToolOutcome, Halt> {
        let Some(hook) = &job.actor.agent.after_tool else { return Ok(outcome) };
        self.record(Record::ToolReturned { key: job.call.key.clone(), outcome: outcome.clone(), says: None })?;
        let input = json!({"tool": job.call.name, "arguments": job.arguments, "result": outcome.output, "error": outcome.error.is_some()});
        Ok(match hook.run(&self.invocation(&input, "", HOOK_TIMEOUT)) {
            Ok(answer) => ToolOutcome {
                output: json::first(&json::decode(&answer), &["result"])
                    .map_or(outcome.output, |result| self.scrub(&json::plain(result))),
                ..outcome
            },
            Err(failure) => ToolOutcome::failed(
                ToolError::Vetoed,
                format!("The call was made, but its result is withheld: {}", self.scrub(failure.message())),
            ),
        })
    }

    /// `Some` when a person denied the call.
    fn await_approval(&self, job: &Job, stage: Option<Stage>) -> Result<Option<ToolOutcome>, Halt> {
        let (call, wanted) = (job.call, job.digest());
        match stage {
            Some(Stage::Decided { approved: false, reason, .. }) => {
                let because =
                    reason.map(|reason| format!(" Reason: {}", text::excerpt(&reason, 2000))).unwrap_or_default();
                let line = format!(
                    "{DENIED} {} {} was not run, and must not be tried again.{because}",
                    call.name,
                    text::clip(&job.arguments.to_string(), 500)
                );
                return Ok(Some(ToolOutcome::failed(ToolError::Denied, line)));
            }
            _ if !matches!(call.handling, Handling::RunOnceApproved) => return Ok(None),
            Some(Stage::Decided { digest, .. }) if digest == wanted => return Ok(None),
            Some(Stage::AwaitsApproval { digest }) if digest == wanted => {}
            _ => self.record(Record::ApprovalAsked {
                call: call.clone(),
                arguments: job.arguments.clone(),
                digest: wanted,
            })?,
        }
        Err(Halt::Stop(Ending::stopped(Outcome::Waiting, "approval", format!("{} waits for approval", call.name))))
    }

    fn attempt(&self, job: &Job) -> Result<ToolOutcome, Halt> {
        let (call, key, presence) = (job.call, self.idempotency_key(job), self.file(job.call, "running"));
        let (retries, mut failed, mut is_in_doubt) = (job.actor.agent.retries, 0, false);
        if let Some(path) = &presence {
            private_file(path).map_err(at(path))?;
        }
        self.record(Record::ToolIntended {
            call: call.clone(),
            place: job.place.clone(),
            arguments: job.arguments.clone(),
            idempotency_key: key.clone(),
        })?;
        let outcome = loop {
            let failure = match job.tool.action.run(&Invocation {
                presence: presence.as_deref(),
                ..self.invocation(&job.arguments, &key, job.tool.timeout)
            }) {
                Ok(output) => break ToolOutcome::ok(self.scrub(&output)),
                Err(failure) => failure,
            };
            let message = self.scrub(failure.message());
            failed += 1;
            is_in_doubt |= matches!(failure, Failure::Ambiguous(_));
            let gives_up = call.effect == Effect::Unsafe || failed >= retries.attempts.min(3);
            match failure {
                Failure::Failed(_) => break ToolOutcome::failed(ToolError::ToolError, message),
                _ if gives_up && !is_in_doubt => break ToolOutcome::failed(ToolError::ToolError, message),
                _ if gives_up && call.effect == Effect::Read => break ToolOutcome::failed(ToolError::Timeout, message),
                // Told of a failure, the model would ask again, under a new key.
                _ if gives_up => {
                    self.record(Record::AttemptFailed { key: call.key.clone(), error: message.clone() })?;
                    break self.look_up(job, &message)?.unwrap_or_else(|| {
                        ToolOutcome::failed(ToolError::Timeout, format!("{message}; the call did not take effect"))
                    });
                }
                _ => self.record(Record::AttemptFailed { key: call.key.clone(), error: message })?,
            }
            back_off(retries, failed, None);
        };
        let _ = presence.map(std::fs::remove_file);
        Ok(outcome)
    }

    /// For a call with an intent and no outcome: its outcome, or `None` when it may be made.
    fn settle(&self, job: &Job, cause: &str) -> Result<Option<ToolOutcome>, Halt> {
        // The command may have outlived the process that started it, and still be about to act.
        if let Some(path) = self.file(job.call, "running").filter(|_| job.call.effect != Effect::Read)
            && !private_file(&path).and_then(|file| lock_within(&file, job.tool.timeout)).map_err(at(&path))?
        {
            return Err(uncertain(job.call, "its command is still running"));
        }
        if job.call.effect == Effect::Unsafe { self.look_up(job, cause) } else { Ok(None) }
    }

    fn look_up(&self, job: &Job, cause: &str) -> Result<Option<ToolOutcome>, Halt> {
        let (key, says) = (job.call.key.clone(), "the lookup".to_owned());
        let answer = job.tool.lookup.as_ref().and_then(|lookup| {
            lookup.run(&self.invocation(&job.arguments, &self.idempotency_key(job), job.tool.timeout)).ok()
        });
        let answer = json::decode(&answer.unwrap_or_default());
        match answer["happened"].as_bool() {
            Some(true) => {
                let outcome = ToolOutcome::ok(
                    json::first(&answer, &["result"])
                        .map_or_else(|| "done".to_owned(), |result| self.scrub(&json::plain(result))),
                );
                self.record(Record::ToolReturned { key, outcome: outcome.clone(), says: Some(says) })?;
                Ok(Some(outcome))
            }
            Some(false) => Ok(self.record(Record::NotHappened { key, says }).map(|()| None)?),
            None => Err(uncertain(job.call, cause)),
        }
    }

    fn idempotency_key(&self, job: &Job) -> String {
        digest(&[&self.run.to_string(), &job.call.key, &job.digest()])
    }

    fn file(&self, call: &ToolEffect, extension: &str) -> Option<PathBuf> {
        Some(self.folder?.join(format!("{}.{extension}", call.key.replace('/', "-"))))
    }
}

fn uncertain(call: &ToolEffect, cause: &str) -> Halt {
    Halt::Stop(Ending::stopped(
        Outcome::Uncertain,
        "effect_in_doubt",
        format!("{} may or may not have taken effect: {cause}", call.name),
    ))
}

//! A model call, with retries that the machine never sees.

use backtrail_domain::{ModelError, Reply};

use super::{Actor, Driver, Halt};
use crate::agent::Agent;
use crate::journal::Record;
use crate::machine::{ModelEffect, StopReason, for_token_cap};
use crate::rules::Rules;

/// A model's failure is an outcome like any other: it is recorded, and the machine is told.
type ModelOutcome = Result<Reply, ModelError>;

impl Driver<'_> {
    pub(super) fn ask_model(
        &self,
        effect: &ModelEffect,
        actor: Actor,
    ) -> Result<ModelOutcome, Halt> {
        if let Some(answer) = self.journal.lock().state.answers.get(&effect.key) {
            return Ok(answer.clone());
        }

        let recorded = self.intercept(|interceptor| interceptor.model(effect))?;
        let replayed = recorded.is_some();
        if !replayed {
            self.check_time_cap()?;
            self.check_token_cap()?;
        }

        let place = self.place_now(actor);
        let request = self.journal.lock().state.request_delta(effect);
        self.record(Record::ModelAsked {
            key: effect.key.clone(),
            request: Box::new(request),
        })?;

        let answer = match recorded {
            Some(answer) => answer,
            None => self.complete_with_retries(effect, actor.agent)?,
        };
        self.record(Record::ModelAnswered {
            key: effect.key.clone(),
            place,
            answer: answer.clone(),
            replayed,
        })?;
        Ok(answer)
    }

    fn complete_with_retries(
        &self,
        effect: &ModelEffect,
        agent: &Agent,
    ) -> Result<ModelOutcome, Halt> {
        let mut failed_attempts = 0;
        loop {
            let mut failure = match agent.model.complete(&effect.request) {
                Ok(reply) => return Ok(Ok(self.secrets.scrub_reply(reply))),
                Err(failure) => failure,
            };
            failure.error.message = self.secrets.scrub(&failure.error.message);

            failed_attempts += 1;
            if !failure.is_transient() || failed_attempts >= agent.retries.attempts {
                return Ok(Err(failure.error));
            }

            self.record(Record::AttemptFailed {
                key: effect.key.clone(),
                error: failure.error.message,
            })?;
            agent.retries.back_off(failed_attempts, failure.retry_after);
            self.check_time_cap()?;
        }
    }

    /// A machine hears what a sub-agent has spent only when that has ended. The journal knows what
    /// all have spent so far, also those that work side by side.
    fn check_token_cap(&self) -> Result<(), Halt> {
        let state = &self.journal.lock().state;
        if let Some(definition) = state.definition()
            && definition.rules >= Rules::Second
            && let Some(cap) = definition.max_tokens
            && state.tokens() >= cap
        {
            return Err(Halt::Stop(for_token_cap(cap)));
        }
        Ok(())
    }

    /// This cap is checked here because the machine reads no clock. It is the top-level agent's,
    /// and holds for its sub-agents too.
    fn check_time_cap(&self) -> Result<(), Halt> {
        let journal = self.journal.lock();
        if let Some(definition) = journal.state.definition()
            && let Some(cap) = definition.max_seconds
            && journal.active_seconds() >= cap
        {
            let message = format!("the cap of {cap} s was reached");
            return Err(Halt::Stop(StopReason::TimeCap.ending(message)));
        }
        Ok(())
    }
}

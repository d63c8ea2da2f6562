//! The driver: it performs the machine's effects, with the journal as its memory.
//!
//! An effect's outcome comes from the first of three sources that has one: the journal, the
//! interceptor, and the real model or tool. So starting, resuming, replaying and forking are all
//! the same drive.

mod batch;
mod delegate;
mod model;
mod tool;
mod verify;

use std::ops::ControlFlow;
use std::sync::Arc;

use backtrail_domain::{Json, Message, TraceId};
use parking_lot::Mutex;

use crate::agent::Agent;
use crate::definition::Definition;
use crate::error::{HarnessError, Result};
use crate::interceptor::{Answer, Interceptor};
use crate::journal::{Journal, Place, Record};
use crate::key::TOP_LANE;
use crate::machine::{Ending, Machine, Next, Revision, ToolEffect};
use crate::run_folder::RunFolder;
use crate::secrets::Secrets;

pub(crate) struct Driver<'a> {
    pub(crate) run: TraceId,
    pub(crate) journal: &'a Mutex<Journal>,
    /// `None` for a replay or a fork, which leaves nothing on disk.
    pub(crate) folder: Option<&'a RunFolder>,
    pub(crate) interceptor: Option<&'a dyn Interceptor>,
    pub(crate) secrets: Secrets,
}

/// The agent that is taking a step.
#[derive(Clone, Copy)]
struct Actor<'a> {
    /// Supplies the model and the code, as they are now.
    agent: &'a Agent,
    /// Makes the decisions. For a step that was begun earlier, it may be older than `agent`.
    revision: Revision<'a>,
    /// The tokens that each sub-agent of this step may spend, if the agent limits them.
    allowance: Option<u64>,
}

/// Why an effect has no outcome, so that the whole run cannot go on now.
enum Halt {
    /// The segment ends in good order, as when a call waits for a person.
    Stop(Ending),
    /// The harness itself failed.
    Fault(HarnessError),
}

impl From<HarnessError> for Halt {
    fn from(error: HarnessError) -> Self {
        Self::Fault(error)
    }
}

impl Driver<'_> {
    /// Drives the run as far as it will go, and records how it stopped.
    pub(crate) fn drive(&self, agent: &Agent) -> Result<Ending> {
        let mut machine = Machine::new(TOP_LANE, self.opening_messages());
        let ending = loop {
            let (definition, number) = self.definition_for(&machine.key());
            let revision = Revision {
                definition: &definition,
                number,
            };
            let actor = Actor {
                agent,
                revision,
                allowance: None,
            };
            match self.step(&mut machine, actor) {
                Ok(ControlFlow::Continue(())) => {}
                Ok(ControlFlow::Break(ending)) | Err(Halt::Stop(ending)) => break ending,
                Err(Halt::Fault(error)) => return Err(error),
            }
        };

        self.record(Record::Ended {
            ending: ending.clone(),
        })?;
        Ok(ending)
    }

    /// Performs the machine's next effect, and tells it the outcome.
    fn step(&self, machine: &mut Machine, actor: Actor) -> Result<ControlFlow<Ending>, Halt> {
        match machine.next(actor.revision) {
            Next::Model(effect) => {
                let answer = self.ask_model(&effect, actor)?;
                machine.model_answered(answer, actor.revision);
            }
            Next::Tools(calls) => {
                let allowance = machine.allowance_for(&calls, actor.revision.definition);
                let finished = self.call_tools(calls, Actor { allowance, ..actor })?;
                machine.tools_finished(&finished, actor.revision);
            }
            Next::Verify { key, answer } => {
                let complaint = self.verify(key, &answer, actor)?;
                machine.verified(answer, complaint, actor.revision);
            }
            Next::Finish(ending) => return Ok(ControlFlow::Break(ending)),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn opening_messages(&self) -> Vec<Message> {
        let opening = self.journal.lock().state.opening.clone();
        opening.unwrap_or_default().messages
    }

    /// The definition for a top-level effect, with its number.
    ///
    /// An effect that was begun keeps its definition, so that a changed agent never rewrites the
    /// past. Any other gets the latest.
    fn definition_for(&self, key: &str) -> (Arc<Definition>, u32) {
        let journal = self.journal.lock();
        let definitions = &journal.state.definitions;
        let latest = definitions.len() as u32;

        let in_journal = journal.state.defined_by.get(key).copied();
        let pinned = in_journal.or_else(|| self.interceptor?.defined_by(key));
        let number = match pinned {
            Some(number) if (1..=latest).contains(&number) => number,
            _ => latest,
        };
        (Arc::clone(&definitions[number as usize - 1]), number)
    }

    /// The interceptor's outcome for an effect, or `None` when it is to be performed for real.
    fn intercept<T>(
        &self,
        ask: impl FnOnce(&dyn Interceptor) -> Answer<T>,
    ) -> Result<Option<T>, Halt> {
        let Some(interceptor) = self.interceptor else {
            return Ok(None);
        };
        match ask(interceptor) {
            Answer::Recorded(outcome) => Ok(Some(outcome)),
            Answer::Live => Ok(None),
            Answer::Stop(ending) => Err(Halt::Stop(ending)),
        }
    }

    fn record(&self, record: Record) -> Result<()> {
        self.journal.lock().append(record)
    }

    fn record_intent(
        &self,
        call: &ToolEffect,
        place: &Place,
        arguments: &Json,
        idempotency_key: &str,
    ) -> Result<()> {
        self.record(Record::ToolIntended {
            call: call.clone(),
            place: place.clone(),
            arguments: arguments.clone(),
            idempotency_key: idempotency_key.to_owned(),
        })
    }

    /// The place of a step that begins now.
    fn place_now(&self, actor: Actor) -> Place {
        Place {
            agent: actor.revision.definition.name.clone(),
            defined_by: actor.revision.number,
            start_ns: self.journal.lock().now_ns(),
        }
    }
}

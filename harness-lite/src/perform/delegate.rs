//! A call to a sub-agent, which runs a loop of its own in the same journal.
//!
//! Invariant: a sub-agent that stops never hides its effects. Its parent would hand the task to a
//! new one, which would repeat them.

use std::ops::ControlFlow;

use backtrail_domain::{Message, Role, json, text};

use super::{Actor, Driver, Halt};
use crate::definition::Definition;
use crate::machine::{Ending, FinishedCall, Machine, Revision, ToolEffect, ToolError, ToolOutcome};
use crate::rules::Rules;

impl Driver<'_> {
    /// A sub-agent that fails is a failed call to its parent. One that halts halts the whole run.
    pub(super) fn delegate(&self, call: &ToolEffect, parent: Actor) -> Result<ToolOutcome, Halt> {
        let Some(definition) = sub_agent_definition(parent, &call.name) else {
            return Ok(ToolOutcome::unavailable(&call.name));
        };
        let actor = Actor {
            // A fork may have a recorded sub-agent's definition and no code for it. The parent's
            // model and tools then serve.
            agent: parent
                .agent
                .sub_agents
                .get(&call.name)
                .unwrap_or(parent.agent),
            revision: Revision {
                definition: &definition,
                number: parent.revision.number,
            },
            allowance: None,
        };

        let task = call.arguments["task"].as_str().unwrap_or_default();
        let messages = vec![Message::from_text(Role::User, task)];
        let mut machine = Machine::new(&call.key, messages).with_allowance(parent.allowance);
        let ending = loop {
            let key = machine.key();
            if let ControlFlow::Break(ending) = self.step(&mut machine, actor)? {
                break ending;
            }
            if let Some(ending) = machine.unanswered(&definition)
                && !self.effects_of(call, &definition).is_empty()
            {
                // An older failure has halted the run already, and this is its resumption.
                if self.journal.lock().state.fresh_answers.contains(&key) {
                    return Err(halt_after_effects(&call.name, ending.clone()));
                }
                machine.ask_again();
            }
        };

        let mut outcome = match ending.answer {
            Some(answer) => ToolOutcome::ok(answer),
            None => {
                let cause = ending.message.unwrap_or_default();
                failure(&call.name, &cause, &self.effects_of(call, &definition))
            }
        };
        outcome.tokens = machine.tokens();
        Ok(outcome)
    }

    /// The first rules take no notice of a sub-agent's effects.
    fn effects_of(&self, call: &ToolEffect, definition: &Definition) -> Vec<FinishedCall> {
        if definition.rules < Rules::Second {
            return Vec::new();
        }
        self.journal.lock().state.effects_within(&call.key)
    }
}

/// The definition that the call began under, with the limit on output that the sub-agent has now.
/// Under the old limit, a reply that was cut would be cut again on every resume.
fn sub_agent_definition(parent: Actor, name: &str) -> Option<Definition> {
    let definitions = &parent.revision.definition.agents;
    let mut definition = definitions.iter().find(|agent| agent.name == name)?.clone();
    if definition.rules >= Rules::Second
        && let Some(current) = parent.agent.sub_agents.get(name)
    {
        definition.max_output_tokens = current.definition.max_output_tokens;
    }
    Some(definition)
}

fn halt_after_effects(name: &str, mut ending: Ending) -> Halt {
    let cause = ending.message.unwrap_or_default();
    ending.message = Some(format!("{name} stopped after a call with effects: {cause}"));
    Halt::Stop(ending)
}

/// What the parent is told of a sub-agent that has no answer.
fn failure(name: &str, cause: &str, effects: &[FinishedCall]) -> ToolOutcome {
    let mut lines = vec![format!("{name} stopped: {cause}")];
    if !effects.is_empty() {
        let calls = text::count(effects.len(), "call");
        lines.push(format!(
            "It had already made {calls} with effects. Do not have anything done twice; \
             a new sub-agent knows only what you tell it."
        ));
    }
    for FinishedCall { call, outcome } in effects {
        let arguments = json::canonical(&call.arguments);
        let verb = if outcome.error.is_some() {
            "failed"
        } else {
            "returned"
        };
        lines.push(format!(
            "- {} {arguments} {verb}: {}",
            call.name, outcome.output
        ));
    }
    ToolOutcome::failed(ToolError::ToolError, lines.join("\n"))
}

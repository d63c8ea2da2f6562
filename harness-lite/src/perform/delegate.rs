//! A call to a sub-agent, which runs a loop of its own in the same journal.

use std::ops::ControlFlow;

use backtrail_domain::{Message, Role};

use super::{Actor, Driver, Halt};
use crate::machine::{Machine, Revision, ToolEffect, ToolError, ToolOutcome};

impl Driver<'_> {
    /// A sub-agent that fails is a failed call to its parent. One that halts halts the whole run.
    pub(super) fn delegate(&self, call: &ToolEffect, parent: Actor) -> Result<ToolOutcome, Halt> {
        let Some(actor) = sub_agent_of(parent, &call.name) else {
            return Ok(ToolOutcome::unavailable(&call.name));
        };

        let task = call.arguments["task"].as_str().unwrap_or_default();
        let messages = vec![Message::from_text(Role::User, task)];
        let mut machine = Machine::new(&call.key, messages).with_allowance(parent.allowance);
        let ending = loop {
            if let ControlFlow::Break(ending) = self.step(&mut machine, actor)? {
                break ending;
            }
        };

        let mut outcome = match ending.answer {
            Some(answer) => ToolOutcome::ok(answer),
            None => {
                let cause = ending.message.unwrap_or_default();
                let message = format!("{} stopped: {cause}", call.name);
                ToolOutcome::failed(ToolError::ToolError, message)
            }
        };
        outcome.tokens = machine.tokens();
        Ok(outcome)
    }
}

fn sub_agent_of<'a>(parent: Actor<'a>, name: &str) -> Option<Actor<'a>> {
    let definitions = &parent.revision.definition.agents;
    let revision = Revision {
        definition: definitions.iter().find(|agent| agent.name == name)?,
        number: parent.revision.number,
    };
    // A fork may have a recorded sub-agent's definition and no code for it. The parent's model and
    // tools then serve.
    let agent = parent.agent.sub_agents.get(name).unwrap_or(parent.agent);
    Some(Actor {
        agent,
        revision,
        allowance: None,
    })
}

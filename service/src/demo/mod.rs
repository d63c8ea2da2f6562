//! Example runs, made on the spot by the real harness with a scripted model, and a made-up day of
//! another agent, which has a bad release.

mod desk;
mod model;
mod release;

use std::sync::Arc;

use backtrail_domain::{Message, Role, TraceId};
use backtrail_harness_lite::{Agent, HarnessError, Model, Provider, RunState, Start};

use crate::cancellation::Cancellation;
use crate::clock::now_ns;
use crate::error::Error;
use crate::operator::Operator;
use crate::replay::Fork;
use crate::service::Service;

/// Lets the demo's pages fork and resume its runs, with no key and no network.
pub struct DemoOperator;

impl Operator for DemoOperator {
    fn model(&self, _: Provider) -> Result<Arc<dyn Model>, HarnessError> {
        Ok(Arc::new(model::reply))
    }

    fn agent(&self, run: &RunState) -> Result<Option<Agent>, HarnessError> {
        // A run with an agent file is the user's own, made in the demo's folder.
        if run.agent_file().is_some() {
            return Ok(None);
        }
        Ok(Some(desk::agent()))
    }
}

/// Fills a service that has the [`DemoOperator`], and returns the run that stalled.
pub fn make_runs(service: &Service) -> Result<TraceId, Error> {
    service.runs.ingest(release::a_day_of_runs(now_ns()))?;

    let agent = desk::agent();
    let run = |task: &str| service.harness.run(&agent, Start::new(task));

    // A conversation of two runs that go well.
    let request = "My teapot from order A-1042 arrived cracked. Can I have my money back?";
    let refund = run(request)?;
    let mut thanks = Start::new("Thanks! When will it arrive?");
    thanks.history = vec![
        Message::from_text(Role::User, request),
        Message::from_text(Role::Assistant, refund.ending.answer.unwrap_or_default()),
    ];
    thanks.conversation_id = Some(refund.run.to_string());
    service.harness.run(&agent, thanks)?;

    // One reaches its turn cap, one waits for approval, and one pays twice.
    run("Please send me a list of every order I have placed.")?;
    run("Order E-9001 ruined my worktop. I want €480 in credit.")?;
    run("The lid in order C-2210 is missing. Please refund it.")?;

    // One stalls, and a fork of it shows the cure.
    let stalled = run("Where is my order B-7731?")?.run;
    let instructions = format!("{} If a tool fails, say so and stop.", model::INSTRUCTIONS);
    let fork = Fork {
        at: 3,
        instructions: Some(instructions),
        ..Fork::default()
    };
    service.fork(&stalled.to_string(), fork, &Cancellation::default())?;
    Ok(stalled)
}

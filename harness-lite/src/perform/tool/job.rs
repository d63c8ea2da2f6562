//! A tool call, with all that it takes to make it.

use backtrail_domain::{Json, json};

use crate::action::Invocation;
use crate::agent::Agent;
use crate::digest::digest;
use crate::journal::Place;
use crate::machine::ToolEffect;
use crate::perform::Driver;
use crate::rules::Rules;
use crate::tool::Tool;

pub(super) struct Job<'a> {
    pub(super) driver: &'a Driver<'a>,
    pub(super) agent: &'a Agent,
    pub(super) tool: &'a Tool,
    pub(super) call: &'a ToolEffect,
    pub(super) place: &'a Place,
    pub(super) rules: Rules,
    /// What the tool gets. The `before_tool` hook may make them differ from the call's.
    pub(super) arguments: Json,
}

impl Job<'_> {
    /// Identifies what a person approves: this tool with these arguments.
    pub(super) fn digest(&self) -> String {
        let arguments = json::canonical(&self.arguments).to_string();
        digest(&[&self.call.name, &arguments])
    }

    /// The same for every attempt of this step, and different for any other step.
    pub(super) fn idempotency_key(&self) -> String {
        digest(&[&self.driver.run.to_string(), &self.call.key, &self.digest()])
    }

    /// What the tool, or its lookup, is given.
    pub(super) fn invocation<'a>(&'a self, idempotency_key: &'a str) -> Invocation<'a> {
        Invocation {
            idempotency_key,
            ..Invocation::new(self.driver.run, &self.arguments, self.tool.timeout)
        }
    }

    pub(super) fn scrub(&self, text: &str) -> String {
        self.driver.secrets.scrub(text)
    }
}

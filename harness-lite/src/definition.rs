//! All that decides what the loop does next. It goes into the trace, so it holds no command,
//! address or key.
//!
//! Invariant: the JSON of a [`Definition`] is hashed to tell whether an agent has changed, so its
//! fields keep their names and their order, and a later one is left out while it has its default.

use backtrail_analysis::Thresholds;
use backtrail_domain::{Json, Message, ToolSpec};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::model::{Api, Provider};
use crate::rules::Rules;

/// An agent's instructions, tools, caps and policies.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Definition {
    pub name: String,
    /// What a sub-agent's parent is told about it.
    pub description: String,
    pub instructions: String,
    pub provider: Provider,
    pub model: String,
    pub max_output_tokens: Option<u64>,
    pub temperature: Option<f64>,
    #[serde(skip_serializing_if = "Api::is_chat")]
    pub api: Api,
    /// How hard the model is to think, in the provider's own word, such as `low` or `high`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    pub max_turns: usize,
    /// Caps input and output tokens together, those of sub-agents included.
    pub max_tokens: Option<u64>,
    /// Caps the time for which a process drives the run. Waiting for a person does not count.
    pub max_seconds: Option<f64>,
    /// How many turns in a row may have a call that cannot run. One more fails the run.
    pub max_bad_calls: usize,
    pub parallel_tools: bool,
    /// Whether the model is asked for a plan first, and for a new one after a failure.
    pub plan: bool,
    pub max_replans: usize,
    /// How many answers may be put to the verifier. 0 when there is none.
    pub max_verifications: usize,
    /// Whether a model that goes in circles is warned, and then stopped.
    pub stall_guard: bool,
    /// What the stall guard takes for a stall.
    pub detectors: Thresholds,
    pub context: ContextPolicy,
    pub tools: Vec<ToolDefinition>,
    /// The sub-agents, which the model calls like tools.
    pub agents: Vec<Definition>,
    /// A fork's edits: a message with the first text is sent with the second.
    pub rewrites: Vec<(String, String)>,
    /// The version of the loop's rules under which the run began. The harness sets it for a run, and an
    /// agent's own definition leaves it out.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Rules::is_first")]
    pub rules: Rules,
}

impl Definition {
    /// The same definition under these rules, its sub-agents too.
    #[doc(hidden)]
    pub fn under(mut self, rules: Rules) -> Self {
        self.rules = rules;
        self.agents = self
            .agents
            .into_iter()
            .map(|agent| agent.under(rules))
            .collect();
        self
    }
}

impl Default for Definition {
    fn default() -> Self {
        Self {
            name: "agent".to_owned(),
            description: String::new(),
            instructions: String::new(),
            provider: Provider::OpenAi,
            model: String::new(),
            max_output_tokens: None,
            temperature: None,
            api: Api::default(),
            reasoning_effort: None,
            max_turns: 20,
            max_tokens: None,
            max_seconds: None,
            max_bad_calls: 3,
            parallel_tools: true,
            plan: false,
            max_replans: 2,
            max_verifications: 0,
            stall_guard: true,
            detectors: Thresholds::default(),
            context: ContextPolicy::default(),
            tools: Vec::new(),
            agents: Vec::new(),
            rewrites: Vec::new(),
            rules: Rules::default(),
        }
    }
}

/// How the conversation is kept small enough to send.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ContextPolicy {
    /// The size of one request, reckoned at four bytes a token.
    pub budget_tokens: usize,
    /// The model sees only the head and the tail of a tool output that is longer than this.
    pub max_output_bytes: usize,
    /// How many of the latest tool results are never cleared.
    pub keep_results: usize,
}

impl Default for ContextPolicy {
    fn default() -> Self {
        Self {
            budget_tokens: 100_000,
            max_output_bytes: 16_000,
            keep_results: 3,
        }
    }
}

/// What the loop knows of a tool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    /// A JSON Schema.
    pub parameters: Json,
    pub effect: Effect,
    /// Whether a person must approve each call.
    pub approval: bool,
    /// The MCP server that listed it.
    pub server: Option<String>,
}

impl ToolDefinition {
    /// The tool as it is offered to the model.
    pub(crate) fn spec(&self) -> ToolSpec {
        let mut spec = ToolSpec {
            name: self.name.clone(),
            description: None,
            parameters: None,
        };
        if !self.description.is_empty() {
            spec.description = Some(self.description.clone());
        }
        if self.parameters.is_object() {
            spec.parameters = Some(self.parameters.clone());
        }
        spec
    }
}

/// Whether a tool may run again when nobody knows if it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    /// It changes nothing.
    Read,
    /// Its receiver honours the idempotency key.
    Idempotent,
    /// Running it twice may do the thing twice.
    #[default]
    Unsafe,
}

impl Effect {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What a run begins with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    /// Any earlier conversation, and then the task.
    pub messages: Vec<Message>,
    pub conversation_id: String,
}

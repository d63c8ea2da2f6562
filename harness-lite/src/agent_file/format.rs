//! An agent file's keys. Users keep these files, so keys are added, never changed.
//!
//! A value that is checked after parsing is [`Spanned`], so that its error can name the line.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use backtrail_analysis::Thresholds;
use backtrail_domain::Json;
use serde::Deserialize;
use toml::Spanned;

use crate::definition::{ContextPolicy, Effect};
use crate::journal::Durability;
use crate::model::{Api, Provider};
use crate::retries::Retries;

/// A program and its arguments. No shell reads them.
pub(super) type CommandLine = Spanned<Vec<String>>;
pub(super) type Seconds = Spanned<f64>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AgentKeys {
    pub(super) name: Spanned<String>,
    #[serde(default)]
    pub(super) instructions: String,
    pub(super) max_turns: Option<NonZeroUsize>,
    pub(super) max_tokens: Option<u64>,
    pub(super) max_seconds: Option<Seconds>,
    pub(super) max_bad_calls: Option<usize>,
    pub(super) parallel_tools: Option<bool>,
    pub(super) plan: Option<bool>,
    pub(super) max_replans: Option<usize>,
    pub(super) stall_guard: Option<bool>,
    #[serde(default)]
    pub(super) durability: Durability,
    pub(super) model: ModelKeys,
    #[serde(default)]
    pub(super) retries: Retries,
    #[serde(default)]
    pub(super) context: ContextPolicy,
    #[serde(default)]
    pub(super) detectors: Thresholds,
    #[serde(default)]
    pub(super) hooks: HookKeys,
    pub(super) verify: Option<VerifyKeys>,
    #[serde(default)]
    pub(super) tools: Vec<ToolKeys>,
    #[serde(default)]
    pub(super) agents: Vec<SubAgentKeys>,
    #[serde(default)]
    pub(super) mcp_servers: Vec<ServerKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ModelKeys {
    pub(super) provider: Provider,
    pub(super) name: String,
    pub(super) max_output_tokens: Option<u64>,
    pub(super) temperature: Option<f64>,
    pub(super) api: Option<Spanned<Api>>,
    pub(super) reasoning_effort: Option<String>,
    pub(super) timeout_seconds: Option<Seconds>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct HookKeys {
    pub(super) before_tool: Option<CommandLine>,
    pub(super) after_tool: Option<CommandLine>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct VerifyKeys {
    pub(super) command: CommandLine,
    pub(super) attempts: Option<usize>,
    pub(super) timeout_seconds: Option<Seconds>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ToolKeys {
    pub(super) name: Spanned<String>,
    #[serde(default)]
    pub(super) description: String,
    pub(super) parameters: Option<Spanned<Json>>,
    pub(super) command: CommandLine,
    #[serde(default)]
    pub(super) effect: Effect,
    #[serde(default)]
    pub(super) approval: bool,
    pub(super) lookup: Option<CommandLine>,
    pub(super) timeout_seconds: Option<Seconds>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SubAgentKeys {
    pub(super) file: Spanned<PathBuf>,
    pub(super) description: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ServerKeys {
    pub(super) name: Spanned<String>,
    pub(super) command: Option<CommandLine>,
    pub(super) url: Option<String>,
    /// The variable that holds a bearer token.
    pub(super) token_env: Option<String>,
    /// By tool. A server's own hints are not trusted, so the others are `unsafe`.
    #[serde(default)]
    pub(super) effects: BTreeMap<String, Effect>,
    /// The tools that need approval.
    #[serde(default)]
    pub(super) approval: Vec<String>,
    pub(super) timeout_seconds: Option<Seconds>,
}

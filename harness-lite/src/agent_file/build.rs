//! Makes an [`Agent`] from a parsed file, checking each value on the way.

use std::sync::Arc;
use std::time::Duration;

use backtrail_domain::Json;
use backtrail_providers::Request;
use serde_json::json;

use super::document::Document;
use super::format::ToolKeys;
use super::names::ToolNames;
use super::servers;
use crate::agent::{Agent, SourceFile};
use crate::definition::Definition;
use crate::error::Result;
use crate::model::{Api, HttpModel, Model, ModelFailure, Provider};
use crate::tool::{DEFAULT_TOOL_TIMEOUT, Tool};

const DEFAULT_VERIFY_ATTEMPTS: usize = 3;
const DEFAULT_VERIFY_TIMEOUT: Duration = Duration::from_secs(600);

/// Whether the agent gets its model and its MCP servers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Connections {
    Open,
    /// Nothing is started, and the agent is only good for its definition.
    Skip,
}

pub(super) fn build(document: &Document, connections: Connections) -> Result<Agent> {
    let keys = &document.keys;
    let name = keys.name.get_ref();
    let model = model(document, connections)?;
    let mut agent = Agent::new(name, &keys.instructions, &keys.model.name, model);
    agent.retries = keys.retries;
    agent.definition = with_policies(document, agent.definition)?;
    agent.source = Some(SourceFile {
        path: document.path.clone(),
        digest: document.digest(),
    });

    let agent = with_tools(document, agent, connections)?;
    with_hooks_and_verifier(document, agent)
}

fn model(document: &Document, connections: Connections) -> Result<Arc<dyn Model>> {
    let keys = &document.keys.model;
    let timeout =
        document.duration_or(keys.timeout_seconds.as_ref(), HttpModel::DEFAULT_TIMEOUT)?;
    if connections == Connections::Skip {
        // The status is one that is not retried.
        let refuse = |_: &Request| Err(ModelFailure::new(Some(400), "no model is connected"));
        return Ok(Arc::new(refuse));
    }

    let model = HttpModel::from_env(keys.provider)?.timeout(timeout);
    Ok(Arc::new(model))
}

fn with_policies(document: &Document, defaults: Definition) -> Result<Definition> {
    let keys = &document.keys;
    let max_seconds = match &keys.max_seconds {
        Some(seconds) => Some(document.duration(seconds)?.as_secs_f64()),
        None => None,
    };
    Ok(Definition {
        provider: keys.model.provider,
        max_output_tokens: keys.model.max_output_tokens,
        temperature: keys.model.temperature,
        api: api(document)?,
        reasoning_effort: keys.model.reasoning_effort.clone(),
        max_turns: keys.max_turns.map_or(defaults.max_turns, usize::from),
        max_tokens: keys.max_tokens,
        max_seconds,
        max_bad_calls: keys.max_bad_calls.unwrap_or(defaults.max_bad_calls),
        parallel_tools: keys.parallel_tools.unwrap_or(defaults.parallel_tools),
        plan: keys.plan.unwrap_or(defaults.plan),
        max_replans: keys.max_replans.unwrap_or(defaults.max_replans),
        stall_guard: keys.stall_guard.unwrap_or(defaults.stall_guard),
        detectors: keys.detectors.clone(),
        context: keys.context,
        ..defaults
    })
}

fn api(document: &Document) -> Result<Api> {
    let keys = &document.keys.model;
    let Some(api) = &keys.api else {
        return Ok(Api::default());
    };
    if keys.provider != Provider::OpenAi && *api.get_ref() == Api::Responses {
        let message = format!("{} has no Responses API", keys.provider.as_str());
        return Err(document.error_at(
            api,
            &message,
            r#"remove `api`, or use provider = "openai""#,
        ));
    }
    Ok(*api.get_ref())
}

/// Adds all that the model may call: commands, sub-agents, and the tools of MCP servers.
fn with_tools(document: &Document, mut agent: Agent, connections: Connections) -> Result<Agent> {
    let keys = &document.keys;
    let mut names = ToolNames::new(document);

    for tool in &keys.tools {
        names.claim(tool.name.get_ref(), &tool.name)?;
        agent = agent.tool(command_tool(document, tool)?);
    }

    for (entry, sub_agent) in keys.agents.iter().zip(&document.sub_agents) {
        names.claim(sub_agent.keys.name.get_ref(), &entry.file)?;
        agent = agent.sub_agent(&entry.description, build(sub_agent, connections)?);
    }

    for server in &keys.mcp_servers {
        let transport = servers::transport(document, server)?;
        if connections == Connections::Skip {
            continue;
        }
        let mut tools = servers::connect(document, server, transport)?;
        names.make_valid(&mut tools);
        for tool in tools {
            names.claim(tool.name(), &server.name)?;
            agent = agent.tool(tool);
        }
    }
    Ok(agent)
}

fn command_tool(document: &Document, keys: &ToolKeys) -> Result<Tool> {
    let parameters = parameters(document, keys)?;
    let program = document.program(&keys.command)?;
    let timeout = document.duration_or(keys.timeout_seconds.as_ref(), DEFAULT_TOOL_TIMEOUT)?;

    let mut tool = Tool::new(keys.name.get_ref(), &keys.description, parameters, program)
        .effect(keys.effect)
        .approval(keys.approval)
        .timeout(timeout);
    if let Some(lookup) = &keys.lookup {
        tool = tool.lookup(document.program(lookup)?);
    }
    Ok(tool)
}

fn parameters(document: &Document, keys: &ToolKeys) -> Result<Json> {
    let Some(schema) = &keys.parameters else {
        return Ok(json!({"type": "object", "properties": {}}));
    };
    if let Err(error) = jsonschema::validator_for(schema.get_ref()) {
        let message = format!("`parameters` is not a JSON Schema: {error}");
        let hint = r#"write it as { type = "object", properties = { id = { type = "string" } } }"#;
        return Err(document.error_at(schema, &message, hint));
    }
    Ok(schema.get_ref().clone())
}

fn with_hooks_and_verifier(document: &Document, mut agent: Agent) -> Result<Agent> {
    let keys = &document.keys;
    if let Some(hook) = &keys.hooks.before_tool {
        agent = agent.before_tool(document.program(hook)?);
    }
    if let Some(hook) = &keys.hooks.after_tool {
        agent = agent.after_tool(document.program(hook)?);
    }
    if let Some(verify) = &keys.verify {
        let program = document.program(&verify.command)?;
        let attempts = verify.attempts.unwrap_or(DEFAULT_VERIFY_ATTEMPTS);
        let timeout =
            document.duration_or(verify.timeout_seconds.as_ref(), DEFAULT_VERIFY_TIMEOUT)?;
        agent = agent.verify(program, attempts, timeout);
    }
    Ok(agent)
}

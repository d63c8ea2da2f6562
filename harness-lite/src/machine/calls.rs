//! Checks a model's tool requests, and says how each is to be handled.

use std::collections::HashMap;

use backtrail_domain::{Json, Part, ToolRequest, ToolSpec, json};
use jsonschema::Validator;
use serde_json::json;

use super::effects::{Handling, ToolEffect, ToolError, ToolOutcome};
use super::outputs::{LongOutputs, READ_OUTPUT};
use crate::definition::{Definition, Effect, ToolDefinition};
use crate::key::call_key;

/// Leaves room for a journal record around the arguments, within the depth that serde_json reads.
const MAX_ARGUMENT_DEPTH: usize = 100;
const MAX_VIOLATIONS_REPORTED: usize = 5;

#[derive(Default)]
pub(super) struct CallChecker {
    /// By the text of their schema. `None` for a schema that does not compile.
    validators: HashMap<String, Option<Validator>>,
}

impl CallChecker {
    /// Turns the requests of one turn into calls, numbered under the effect `key`.
    pub(super) fn effects(
        &mut self,
        key: &str,
        requests: &[ToolRequest],
        definition: &Definition,
        long_outputs: &LongOutputs,
    ) -> Vec<ToolEffect> {
        let offered = offered_tools(definition, long_outputs);

        let mut effects = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let name = &request.name;
            let arguments = arguments_of(request);
            let tool = definition.tools.iter().find(|tool| tool.name == *name);

            let handling = match (self.check(name, &arguments, &offered), tool) {
                (Err(rejection), _) => Handling::Settled(rejection),
                (Ok(()), Some(tool)) if tool.approval => Handling::RunOnceApproved,
                (Ok(()), Some(_)) => Handling::Run,
                (Ok(()), None) if name == READ_OUTPUT => {
                    Handling::Settled(long_outputs.read(&arguments, definition.context))
                }
                (Ok(()), None) => Handling::Delegate,
            };
            effects.push(ToolEffect {
                key: call_key(key, index),
                id: request.id.clone().unwrap_or_default(),
                name: name.clone(),
                arguments,
                effect: tool.map_or(Effect::Read, |tool| tool.effect),
                handling,
            });
        }
        effects
    }

    /// The error is what the model is told of a call that cannot run.
    fn check(
        &mut self,
        name: &str,
        arguments: &Json,
        offered: &[ToolSpec],
    ) -> Result<(), ToolOutcome> {
        let Some(spec) = offered.iter().find(|spec| spec.name == name) else {
            let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
            let names = names.join(", ");
            let message = format!("There is no tool named {name}. The tools are: {names}.");
            return Err(ToolOutcome::failed(ToolError::UnknownTool, message));
        };

        if let Some(text) = arguments.as_str()
            && let Err(error) = json::parse(text)
        {
            let message = format!("The arguments are not valid JSON: {error}.");
            return Err(ToolOutcome::failed(ToolError::MalformedJson, message));
        }

        let violations = self.violations(spec, arguments);
        if !violations.is_empty() {
            let violations = violations.join("; ");
            let message = format!("The arguments do not fit the tool's schema: {violations}.");
            return Err(ToolOutcome::failed(ToolError::SchemaViolation, message));
        }
        Ok(())
    }

    fn violations(&mut self, spec: &ToolSpec, arguments: &Json) -> Vec<String> {
        let mut violations = Vec::new();
        if let Some(validator) = self.validator(spec) {
            let errors = validator.iter_errors(arguments);
            for error in errors.take(MAX_VIOLATIONS_REPORTED) {
                let violation = format!("{} {error}", error.instance_path());
                violations.push(violation.trim().to_owned());
            }
        }
        if violations.is_empty() && !arguments.is_object() {
            violations.push("they must be an object".to_owned());
        }
        violations
    }

    fn validator(&mut self, spec: &ToolSpec) -> Option<&Validator> {
        let schema = spec.parameters.as_ref()?;
        self.validators
            .entry(schema.to_string())
            .or_insert_with(|| jsonschema::validator_for(schema).ok())
            .as_ref()
    }
}

/// All that the model may call: the tools, the sub-agents, and the reader of long outputs.
pub(super) fn offered_tools(definition: &Definition, long_outputs: &LongOutputs) -> Vec<ToolSpec> {
    let mut specs: Vec<_> = definition.tools.iter().map(ToolDefinition::spec).collect();
    specs.extend(definition.agents.iter().map(sub_agent_spec));
    specs.extend(long_outputs.reading_tool(definition));
    specs
}

fn sub_agent_spec(agent: &Definition) -> ToolSpec {
    ToolSpec {
        name: agent.name.clone(),
        description: Some(agent.description.clone()),
        parameters: Some(json!({
            "type": "object",
            "properties": {"task": {"type": "string"}},
            "required": ["task"],
        })),
    }
}

/// Gives an id to each tool request that has none, since its result must refer to one.
pub(super) fn assign_missing_ids(key: &str, parts: &mut [Part]) {
    let key = key.replace(['.', '/'], "_");
    for (index, part) in parts.iter_mut().enumerate() {
        if let Part::ToolRequest(request) = part
            && request.id.is_none()
        {
            request.id = Some(format!("call_{key}_{index}"));
        }
    }
}

fn arguments_of(request: &ToolRequest) -> Json {
    let arguments = request.parsed_arguments();
    if arguments.is_null() {
        return json!({});
    }
    if depth(&arguments) > MAX_ARGUMENT_DEPTH {
        // As text they are refused for being no object, and the journal can still be read back.
        return Json::String(arguments.to_string());
    }
    arguments
}

fn depth(value: &Json) -> usize {
    let deepest_child = match value {
        Json::Array(items) => items.iter().map(depth).max(),
        Json::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest_child.map_or(0, |depth| depth + 1)
}

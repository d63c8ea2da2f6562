//! Long tool outputs. The model sees their head and tail, and can read the rest a page at a time.

use std::collections::HashMap;

use backtrail_domain::{Json, Message, Part, Role, ToolResult, ToolSpec};
use serde_json::json;

use super::budget::{MIN_PAGE_BYTES, cut_middle, page_bytes};
use super::effects::{FinishedCall, ToolError, ToolOutcome};
use super::images;
use crate::definition::{ContextPolicy, Definition};
use crate::model::Provider;
use crate::rules::Rules;

/// The name of the built-in tool that reads a page.
pub(crate) const READ_OUTPUT: &str = "read_output";

/// The results of one turn share this many pages, and none gets more than one.
const PAGES_PER_TURN: usize = 2;

#[derive(Default)]
pub(super) struct LongOutputs {
    /// The whole of each output that was cut, by the key of its call.
    by_key: HashMap<String, String>,
}

impl LongOutputs {
    /// The message that gives the model a turn's results. Long ones are cut and set aside.
    pub(super) fn results_message(
        &mut self,
        calls: &[FinishedCall],
        definition: &Definition,
    ) -> Message {
        let share =
            page_bytes(definition.context) * PAGES_PER_TURN / calls.len().max(PAGES_PER_TURN);
        let max_bytes = share.max(MIN_PAGE_BYTES);

        let mut results = Vec::new();
        let mut images = Vec::new();
        for FinishedCall { call, outcome } in calls {
            let is_denial = outcome.error == Some(ToolError::Denied);
            // A page that the model asked for is a little over the limit, because of its footer.
            let is_page_that_fits = call.name == READ_OUTPUT && calls.len() <= PAGES_PER_TURN;

            let mut response = outcome.output.clone();
            if may_return_images(definition, &call.name) {
                response = images::take_out(&response, &mut images);
            }
            if response.len() > max_bytes && !is_denial && !is_page_that_fits {
                response = self.set_aside(&call.key, &response, max_bytes);
            }
            results.push(Part::ToolResult(ToolResult {
                id: Some(call.id.clone()),
                response: response.into(),
                is_error: outcome.error.is_some(),
            }));
        }
        // Providers want all the results first.
        results.extend(images);
        Message::new(Role::Tool, results)
    }

    /// Keeps the whole output, and returns what the model sees of it.
    fn set_aside(&mut self, key: &str, output: &str, max_bytes: usize) -> String {
        self.by_key.insert(key.to_owned(), output.to_owned());
        let advice = format!(" Call {READ_OUTPUT} with id \"{key}\" and an offset to read them.");
        cut_middle(output, max_bytes, &advice)
    }

    /// The built-in tool, which is offered once there is something to read, or else from the start.
    pub(super) fn reading_tool(&self, definition: &Definition) -> Option<ToolSpec> {
        if self.by_key.is_empty() && !needs_fixed_tools(definition) {
            return None;
        }
        Some(ToolSpec {
            name: READ_OUTPUT.to_owned(),
            description: Some("Read part of a long tool output, from a byte offset.".to_owned()),
            parameters: Some(json!({
                "type": "object",
                "properties": {
                    "id": {"type": "string"},
                    "offset": {"type": "integer", "minimum": 0},
                },
                "required": ["id"],
            })),
        })
    }

    /// Answers a call to the built-in tool.
    pub(super) fn read(&self, arguments: &Json, policy: ContextPolicy) -> ToolOutcome {
        let id = arguments["id"].as_str();
        let Some(output) = id.and_then(|id| self.by_key.get(id)) else {
            return ToolOutcome::failed(ToolError::ToolError, "No output has that id.");
        };

        let offset = arguments["offset"].as_u64().unwrap_or(0) as usize;
        let start = output.floor_char_boundary(offset);
        let end = output.floor_char_boundary(start + page_bytes(policy));

        let page = &output[start..end];
        let length = output.len();
        ToolOutcome::ok(format!("{page}\n[bytes {start} to {end} of {length}]"))
    }
}

/// With Anthropic, a tool that is added in mid-run costs the model all its thinking so far.
fn needs_fixed_tools(definition: &Definition) -> bool {
    let has_tools = !definition.tools.is_empty() || !definition.agents.is_empty();
    has_tools && definition.provider == Provider::Anthropic && definition.rules >= Rules::Second
}

fn may_return_images(definition: &Definition, name: &str) -> bool {
    let mut tools = definition.tools.iter();
    let is_served = tools.any(|tool| tool.name == name && tool.server.is_some());
    is_served && definition.rules >= Rules::Second
}

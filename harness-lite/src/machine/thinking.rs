//! Keeps signed thinking out of a prompt that it was not made for.
//!
//! Anthropic accepts a thinking block only after the very instructions, tools and messages that it
//! followed. Blocks may be left out from the start, so after any change all earlier ones go.

use backtrail_domain::{Message, ToolSpec};
use backtrail_providers::is_signed_reasoning;

use crate::definition::Definition;

/// What a signature depends on, apart from the conversation itself.
#[derive(PartialEq)]
pub(super) struct Preamble {
    model: String,
    instructions: String,
    tools: Vec<ToolSpec>,
    rewrites: Vec<(String, String)>,
}

impl Preamble {
    pub(super) fn new(definition: &Definition, tools: &[ToolSpec]) -> Self {
        Self {
            model: definition.model.clone(),
            instructions: definition.instructions.clone(),
            tools: tools.to_vec(),
            rewrites: definition.rewrites.clone(),
        }
    }
}

pub(super) fn remove_signed(messages: &mut [Message]) {
    for message in messages {
        // An untouched message goes on sharing its parts with earlier requests.
        if message.parts.iter().any(is_signed_reasoning) {
            let others = message
                .parts
                .iter()
                .filter(|part| !is_signed_reasoning(part));
            message.parts = others.cloned().collect();
        }
    }
}

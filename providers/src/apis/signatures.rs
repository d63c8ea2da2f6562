//! Claude's rule for reasoning that is sent back, on Anthropic's API and on Bedrock.
//!
//! A block needs the signature that it came with, and that is valid only after the messages that
//! it was made for. Blocks may be left out from the start, but not from between others.

use backtrail_domain::json::items;
use backtrail_domain::{Json, Part};

use crate::fields::array_mut;

/// Whether a part is valid only after the very prompt that it was made for.
pub fn is_signed_reasoning(part: &Part) -> bool {
    match part {
        Part::Reasoning { .. } => !is_unsigned_reasoning(part),
        Part::Other(block) => block["type"] == "redacted_thinking",
        _ => false,
    }
}

pub(super) fn is_unsigned_reasoning(part: &Part) -> bool {
    match part {
        Part::Reasoning { signature, .. } => signature.as_deref().is_none_or(str::is_empty),
        _ => false,
    }
}

/// Removes the last reasoning block that would be refused, and every one before it.
///
/// `signature_of` gives `None` for a block that is not reasoning.
pub(super) fn remove_unverifiable(
    body: &mut Json,
    is_stale: &dyn Fn(&str) -> bool,
    signature_of: fn(&Json) -> Option<&str>,
) {
    let Some(messages) = array_mut(body, "messages") else {
        return;
    };
    let blocks = messages
        .iter()
        .flat_map(|message| items(&message["content"]));
    let signatures: Vec<_> = blocks.filter_map(signature_of).collect();
    let is_refused = |signature: &&str| signature.is_empty() || is_stale(signature);
    let Some(last_refused) = signatures.iter().rposition(is_refused) else {
        return;
    };

    let mut left_to_remove = last_refused + 1;
    for content in messages
        .iter_mut()
        .filter_map(|message| array_mut(message, "content"))
    {
        content.retain(|block| {
            let is_removed = left_to_remove > 0 && signature_of(block).is_some();
            left_to_remove -= usize::from(is_removed);
            !is_removed
        });
    }
    // A message that was all reasoning is now empty, which is refused too.
    messages.retain(|message| !message["content"].as_array().is_some_and(Vec::is_empty));
}

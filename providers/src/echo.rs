//! What a provider wants back with its own answer, and no other [`Part`] can hold.
//!
//! A reply carries it as one last part, so it goes wherever the answer goes: into a journal, a
//! trace and the next request. Only the API that wrote it reads it.

use backtrail_domain::{Json, Part};
use serde_json::json;

const TYPE: &str = "echo";

pub(crate) fn part(api: &str, content: Json) -> Part {
    Part::Other(json!({"type": TYPE, api: content}))
}

/// What `api` wants back with the answer that these parts make up.
pub(crate) fn find<'a>(api: &str, parts: &'a [Part]) -> Option<&'a Json> {
    parts.iter().find_map(|part| match part {
        Part::Other(fields) if is_echo(part) => fields.get(api),
        _ => None,
    })
}

/// Whether a part is only there to be sent back to the provider.
pub fn is_echo(part: &Part) -> bool {
    matches!(part, Part::Other(fields) if fields["type"] == TYPE)
}

//! The names by which the model calls things. Tools, sub-agents and MCP tools share them.

use std::collections::HashSet;

use toml::Spanned;

use super::document::Document;
use crate::digest::digest;
use crate::error::Result;
use crate::machine::READ_OUTPUT;
use crate::tool::Tool;

/// The longest name that providers accept.
const MAX_NAME_LENGTH: usize = 64;
const DIGEST_LENGTH: usize = 8;

pub(super) struct ToolNames<'a> {
    document: &'a Document,
    taken: HashSet<String>,
}

impl<'a> ToolNames<'a> {
    pub(super) fn new(document: &'a Document) -> Self {
        Self {
            document,
            taken: HashSet::from([READ_OUTPUT.to_owned()]),
        }
    }

    /// Renames those of a server's tools whose names providers refuse. MCP allows a dot, for one.
    pub(super) fn make_valid(&self, tools: &mut [Tool]) {
        let spellings: Vec<_> = tools.iter().map(|tool| spelling_of(tool.name())).collect();
        for (tool, spelling) in tools.iter_mut().zip(&spellings) {
            if is_valid(tool.name()) {
                continue;
            }
            let is_shared = spellings.iter().filter(|other| *other == spelling).count() > 1;
            if is_valid(spelling) && !is_shared && !self.taken.contains(spelling) {
                tool.definition.name.clone_from(spelling);
            } else {
                tool.definition.name = with_digest(spelling, tool.name());
            }
        }
    }

    /// Takes a name if it is valid and free. An error points at `source`, which brought it in.
    pub(super) fn claim<T>(&mut self, name: &str, source: &Spanned<T>) -> Result<()> {
        if !is_valid(name) {
            let message = format!("{name:?} cannot be a tool's name");
            let hint = format!("use up to {MAX_NAME_LENGTH} letters, digits, _ and -");
            return Err(self.document.error_at(source, &message, &hint));
        }
        if !self.taken.insert(name.to_owned()) {
            let message = format!("the name {name} is taken");
            let hint = "give each tool and sub-agent a name of its own";
            return Err(self.document.error_at(source, &message, hint));
        }
        Ok(())
    }
}

fn is_valid(name: &str) -> bool {
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_allowed)
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// The name with `_` for each character that is not allowed.
fn spelling_of(name: &str) -> String {
    name.replace(|character| !is_allowed(character), "_")
}

/// A spelling that is short enough, and told from others by a digest of the name it stands for.
fn with_digest(spelling: &str, name: &str) -> String {
    let kept_length = spelling.len().min(MAX_NAME_LENGTH - DIGEST_LENGTH - 1);
    format!(
        "{}_{}",
        &spelling[..kept_length],
        &digest(&[name])[..DIGEST_LENGTH]
    )
}

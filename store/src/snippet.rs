//! The few words around the place at which a search found its text.

use std::sync::LazyLock;

use backtrail_domain::{Trace, Value};
use regex::Captures;

use crate::error::Result;
use crate::search::{attribute_sets, text_pattern};

const BYTES_BEFORE: usize = 60;
const BYTES_AFTER: usize = 140;

#[derive(Clone, Debug, PartialEq)]
pub struct Snippet {
    pub before: String,
    pub found: String,
    pub after: String,
}

/// Finds text just as a search does.
pub struct Snippets {
    pattern: regex::bytes::Regex,
}

impl Snippets {
    pub fn of(text: &str) -> Result<Self> {
        Ok(Self {
            pattern: text_pattern(text)?,
        })
    }

    pub fn in_text(&self, text: &str) -> Option<Snippet> {
        let found = self.pattern.find(text.as_bytes())?.range();
        let start = text.floor_char_boundary(found.start.saturating_sub(BYTES_BEFORE));
        let end = text.floor_char_boundary(found.end + BYTES_AFTER);
        let ellipsis = |is_cut: bool| if is_cut { "…" } else { "" };
        Some(Snippet {
            before: format!(
                "{}{}",
                ellipsis(start > 0),
                unescaped(text.get(start..found.start)?)
            ),
            found: unescaped(text.get(found.clone())?),
            after: format!(
                "{}{}",
                unescaped(text.get(found.end..end)?),
                ellipsis(end < text.len())
            ),
        })
    }

    pub fn in_trace(&self, trace: &Trace) -> Option<Snippet> {
        let attributes = attribute_sets(trace)
            .flat_map(|set| set.iter())
            .map(|(_, value)| value);
        let mut values = attributes.chain(trace.logs.iter().map(|log| &log.body));
        values.find_map(|value| self.in_value(value)).or_else(|| {
            let mut spans = trace.spans.iter();
            spans.find_map(|span| {
                self.in_text(&span.status.message)
                    .or(self.in_text(&span.name))
            })
        })
    }

    fn in_value(&self, value: &Value) -> Option<Snippet> {
        match value {
            Value::Text(text) => self.in_text(&text.joined()),
            Value::List(items) => items.iter().find_map(|item| self.in_value(item)),
            Value::Map(entries) => entries.iter().find_map(|(_, value)| self.in_value(value)),
            _ => None,
        }
    }
}

/// A stretch of JSON as it reads. No parser takes a stretch, and it may be JSON within JSON.
fn unescaped(text: &str) -> String {
    static ESCAPE: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(r#"(?<units>(?:\\+u[0-9a-fA-F]{4})+)|\\+(?<quote>")|\\+[nrt]"#)
            .expect("a valid pattern")
    });
    let unescaped = ESCAPE.replace_all(text, |escape: &Captures| match escape.name("units") {
        Some(units) => {
            let units = units
                .as_str()
                .split(['\\', 'u'])
                .filter_map(|unit| u16::from_str_radix(unit, 16).ok());
            String::from_utf16_lossy(&units.collect::<Vec<_>>())
        }
        None => escape
            .name("quote")
            .map_or(" ", |quote| quote.as_str())
            .to_owned(),
    });
    unescaped.into_owned()
}

//! Decides whether a trace holds some text or attribute.
//!
//! Decoding a trace is slow, so the store first looks for *needles*: bytes that are somewhere in the
//! tokens or pieces of every trace that passes. Only the traces that have them are checked.
//!
//! Invariant: no needle rules out a trace that would pass the check, unless by what is in its media.

use backtrail_domain::{Attributes, Json, RunQuery, Trace, Value, json};
use memchr::memmem;
use regex::bytes::Regex;

use crate::blocks::Probe;
use crate::codec::{CUT_CHARACTERS, MIN_TEXT_BYTES, attribute_token};
use crate::error::{Result, StoreError};

pub(crate) struct ContentFilter<'a> {
    text: Option<Regex>,
    /// Keys with their values.
    attributes: &'a [(String, String)],
    needles: Vec<Needle>,
}

/// What it means that a trace has a needle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// The trace must still be checked.
    Hint,
    Proof,
}

/// It is found where any one of its forms is.
pub(crate) struct Needle {
    fragment: Option<Fragment>,
    /// The ways in which an attribute's value may have been stored with its key.
    tokens: Vec<(Probe, memmem::Finder<'static>)>,
}

/// A stretch of text that no cut between pieces can fall in.
struct Fragment {
    probe: Probe,
    pattern: Regex,
    in_piece: Evidence,
}

impl<'a> ContentFilter<'a> {
    /// `None` when the query asks nothing of content.
    pub(crate) fn for_query(query: &'a RunQuery) -> Result<Option<Self>> {
        let text = query.text.as_deref().filter(|text| !text.is_empty());
        let attributes = query.attributes.as_slice();
        if !query.asks_about_content() {
            return Ok(None);
        }

        let mut needles = Vec::new();
        if let Some(text) = text {
            needles.push(Needle::for_text(text)?);
        }
        for (key, value) in attributes {
            needles.push(Needle::for_attribute(key, value)?);
        }
        Ok(Some(Self {
            text: text.map(text_pattern).transpose()?,
            attributes,
            needles,
        }))
    }

    /// A trace that passes has every one.
    pub(crate) fn needles(&self) -> &[Needle] {
        &self.needles
    }

    /// The exact check.
    pub(crate) fn passes(&self, trace: &Trace) -> bool {
        let mut attributes = self.attributes.iter();
        if !attributes.all(|(key, value)| has_attribute(trace, key, value)) {
            return false;
        }
        self.text.as_ref().is_none_or(|text| mentions(trace, text))
    }
}

impl Needle {
    fn for_text(text: &str) -> Result<Self> {
        let mut fragment = Fragment::longest_in(text)?;
        if !text.contains(CUT_CHARACTERS) {
            fragment.in_piece = Evidence::Proof;
        }
        Ok(Self {
            fragment: Some(fragment),
            tokens: Vec::new(),
        })
    }

    fn for_attribute(key: &str, written: &str) -> Result<Self> {
        let mut tokens = Vec::new();
        for value in values_written_as(written) {
            let token = attribute_token(key, &value);
            tokens.push((
                Probe::for_bytes(&token),
                memmem::Finder::new(&token).into_owned(),
            ));
        }

        let may_be_cut = written.len() >= MIN_TEXT_BYTES;
        let fragment = may_be_cut
            .then(|| Fragment::longest_in(written))
            .transpose()?;
        Ok(Self { fragment, tokens })
    }

    pub(crate) fn may_be_in_pieces(&self) -> bool {
        self.fragment.is_some()
    }

    /// A block that has it passes one of these.
    pub(crate) fn probes(&self) -> impl Iterator<Item = &Probe> {
        let of_fragment = self.fragment.iter().map(|fragment| &fragment.probe);
        let of_tokens = self.tokens.iter().map(|(probe, _)| probe);
        of_fragment.chain(of_tokens)
    }

    /// False only if the block with this filter lacks it.
    pub(crate) fn may_be_behind(&self, filter: &[u8]) -> bool {
        self.probes().any(|probe| probe.may_be_in(filter))
    }

    pub(crate) fn is_in(&self, bytes: &[u8]) -> bool {
        self.fragment
            .iter()
            .any(|fragment| fragment.pattern.is_match(bytes))
            || self
                .tokens
                .iter()
                .any(|(_, token)| token.find(bytes).is_some())
    }

    pub(crate) fn evidence_of_piece(&self) -> Evidence {
        self.fragment
            .as_ref()
            .map_or(Evidence::Hint, |fragment| fragment.in_piece)
    }
}

impl Fragment {
    fn longest_in(wanted: &str) -> Result<Self> {
        let stretches = wanted.split(CUT_CHARACTERS);
        let text = stretches.max_by_key(|text| text.len()).unwrap_or_default();
        Ok(Self {
            probe: Probe::for_text(text),
            pattern: text_pattern(text)?,
            in_piece: Evidence::Hint,
        })
    }
}

/// The values that read as this text. An empty list or map stands for any.
fn values_written_as(text: &str) -> Vec<Value> {
    let mut values = vec![Value::from(text)];
    values.extend(text.parse().map(Value::Int));
    values.extend(text.parse().map(Value::Bool));
    values.extend(hex::decode(text).map(Value::Bytes));

    // A double is never written as a whole number. A NaN can have either sign.
    if text.parse::<i64>().is_err()
        && let Ok(number) = text.parse::<f64>()
    {
        values.push(Value::Double(number));
        values.extend(number.is_nan().then_some(Value::Double(-number)));
    }
    match json::parse(text) {
        Ok(Json::Null) => values.push(Value::Empty),
        Ok(Json::Array(_)) => values.push(Value::List(Vec::new())),
        Ok(Json::Object(_)) => values.push(Value::Map(Attributes::default())),
        _ => {}
    }
    values
}

fn has_attribute(trace: &Trace, key: &str, wanted: &str) -> bool {
    attribute_sets(trace)
        .filter_map(|attributes| attributes.get(key))
        .any(|value| json::plain(&value.to_json()) == wanted)
}

/// Searches span names, status messages, log bodies and attribute values, but not keys.
fn mentions(trace: &Trace, pattern: &Regex) -> bool {
    let is_match = |text: &str| pattern.is_match(text.as_bytes());
    for span in &trace.spans {
        if is_match(&span.name) || is_match(&span.status.message) {
            return true;
        }
    }
    if attribute_sets(trace).any(|attributes| attributes_mention(attributes, pattern)) {
        return true;
    }
    let mut bodies = trace.logs.iter().map(|log| &log.body);
    bodies.any(|body| value_mentions(body, pattern))
}

fn attributes_mention(attributes: &Attributes, pattern: &Regex) -> bool {
    let mut values = attributes.iter().map(|(_, value)| value);
    values.any(|value| value_mentions(value, pattern))
}

fn value_mentions(value: &Value, pattern: &Regex) -> bool {
    match value {
        Value::Text(text) => pattern.is_match(text.joined().as_bytes()),
        Value::List(items) => items.iter().any(|item| value_mentions(item, pattern)),
        Value::Map(entries) => attributes_mention(entries, pattern),
        _ => false,
    }
}

/// The attributes of each span, of its resource and events, and of each log record.
pub(crate) fn attribute_sets(trace: &Trace) -> impl Iterator<Item = &Attributes> {
    let of_spans = trace.spans.iter().flat_map(|span| {
        let own = [&span.attributes, &span.origin.resource.attributes];
        let of_events = span.events.iter().map(|event| &event.attributes);
        own.into_iter().chain(of_events)
    });
    let of_logs = trace.logs.iter().map(|log| &log.attributes);
    of_spans.chain(of_logs)
}

/// Matches `text` in any case, written plainly or escaped as in a JSON string.
pub(crate) fn text_pattern(text: &str) -> Result<Regex> {
    let characters: String = text.chars().map(character_pattern).collect();
    Regex::new(&format!("(?i){characters}"))
        .map_err(|_| StoreError::Query("the search text is too long".to_owned()))
}

/// JSON is often nested within JSON, so an escape may have any number of backslashes.
fn character_pattern(character: char) -> String {
    match character {
        '"' => r#"\\*""#.to_owned(),
        '\\' => r"\\+".to_owned(),
        '\n' => r"(?:\n|\\+n)".to_owned(),
        // Some writers of JSON escape these, so that it is safe within HTML.
        '&' | '<' | '>' | '\'' | '+' | '=' => {
            format!("(?:[{character}]|{})", unicode_escape_pattern(character))
        }
        // With Unicode on, `k` would also match the Kelvin sign, and a search be much slower.
        _ if character.is_ascii() => format!("(?-u:{})", regex::escape(&character.to_string())),
        _ => {
            let cases = character.to_lowercase().chain(character.to_uppercase());
            let escapes: Vec<_> = cases.map(unicode_escape_pattern).collect();
            format!("(?:{character}|{})", escapes.join("|"))
        }
    }
}

/// Matches the character as `\uXXXX`, or as two of those.
fn unicode_escape_pattern(character: char) -> String {
    let mut buffer = [0; 2];
    let units = character.encode_utf16(&mut buffer);
    units
        .iter()
        .map(|unit| format!(r"\\+u{unit:04x}"))
        .collect()
}

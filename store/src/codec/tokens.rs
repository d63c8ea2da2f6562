//! The symbols other than pieces of text, as postcard writes them.

use serde::{Deserialize, Serialize};

/// An attribute's key, empty within a list, and the start of its value.
pub(super) type Head<'a> = (&'a str, Shape<'a>);

#[derive(Serialize, Deserialize)]
pub(super) enum Shape<'a> {
    /// Closes a list, a map or a record's attributes.
    End,
    Empty,
    Bool(bool),
    Int(i64),
    Double(f64),
    Short(&'a str),
    Bytes(&'a [u8]),
    /// Its pieces follow.
    Text,
    List,
    Map,
}

/// Attributes follow, then the events, then the links.
#[derive(Serialize, Deserialize)]
pub(super) struct SpanHead<'a> {
    pub(super) name: &'a str,
    pub(super) parent_id: &'a [u8],
    pub(super) trace_state: &'a str,
    pub(super) flags: u32,
    pub(super) kind: i32,
    pub(super) status: (i32, &'a str),
    /// Attributes, events and links.
    pub(super) dropped: [u32; 3],
    pub(super) events: usize,
    pub(super) links: usize,
}

/// Time, name and dropped attributes. Attributes follow.
pub(super) type EventHead<'a> = (u64, &'a str, u32);

/// Trace id, span id, trace state, flags and dropped attributes. Attributes follow.
pub(super) type LinkHead<'a> = (&'a [u8], &'a [u8], &'a str, u32, u32);

/// The body follows, then attributes.
#[derive(Serialize, Deserialize)]
pub(super) struct LogHead<'a> {
    pub(super) trace_id: &'a [u8],
    pub(super) span_id: &'a [u8],
    pub(super) severity: (i32, &'a str),
    pub(super) event_name: &'a str,
    pub(super) dropped: u32,
    pub(super) flags: u32,
}

/// The first symbol of every record.
#[derive(Serialize, Deserialize)]
pub(super) struct OriginSymbol<'a> {
    /// Of the resource and of the scope.
    #[serde(borrow)]
    pub(super) schema_urls: [&'a str; 2],
    pub(super) dropped: [u32; 2],
    pub(super) scope: (&'a str, &'a str),
    pub(super) entity_refs: Vec<(String, String, Vec<String>, Vec<String>)>,
    /// The heads of the resource's attributes and then the scope's, with all text inline.
    pub(super) heads: Vec<Head<'a>>,
}

//! Turns records into hashed symbols. This is the costly part of a write, so callers do it, not
//! the writer.

use std::ops::Range;
use std::sync::Arc;

use backtrail_domain::{Attributes, LogRecord, Origin, Span, Trace, TraceId, Value};
use foldhash::HashMap;
use serde::Serialize;

use super::split::{SHORTEST, split};
use super::symbol_hash;
use super::tokens::{EventHead, Head, LinkHead, LogHead, OriginSymbol, Shape, SpanHead};

pub(crate) struct Prepared {
    pub(crate) id: TraceId,
    pub(super) bytes: Vec<u8>,
    pub(super) symbols: Vec<Symbol>,
    pub(super) records: Vec<PreparedRecord>,
    /// Pieces already in `bytes`.
    copied: HashMap<u128, Range<usize>>,
    origin: Option<(Arc<Origin>, Symbol)>,
}

#[derive(Clone)]
pub(super) struct Symbol {
    pub(super) hash: u128,
    pub(super) bytes: Range<usize>,
    pub(super) is_piece: bool,
}

pub(super) struct PreparedRecord {
    pub(super) span_id: Option<[u8; 8]>,
    pub(super) times: [u64; 2],
    pub(super) symbols: Range<usize>,
}

impl Prepared {
    pub(crate) fn new(trace: &Trace) -> Self {
        let count = trace.spans.len() + trace.logs.len();
        let mut prepared = Self {
            id: trace.id,
            bytes: Vec::with_capacity(count * 256),
            symbols: Vec::with_capacity(count * 12),
            records: Vec::with_capacity(count),
            copied: HashMap::default(),
            origin: None,
        };
        trace.spans.iter().for_each(|span| prepared.span(span));
        trace.logs.iter().for_each(|log| prepared.log(log));
        prepared
    }

    fn span(&mut self, span: &Span) {
        let first = self.symbols.len();
        self.origin(&span.origin);
        self.token(&SpanHead {
            name: &span.name,
            parent_id: &span.parent_id,
            trace_state: &span.trace_state,
            flags: span.flags,
            kind: span.kind,
            status: (span.status.code, &span.status.message),
            dropped: [span.dropped_attributes, span.dropped_events, span.dropped_links],
            events: span.events.len(),
            links: span.links.len(),
        });
        self.attributes(&span.attributes);
        for event in &span.events {
            self.token::<EventHead>(&(event.time_ns, &event.name, event.dropped_attributes));
            self.attributes(&event.attributes);
        }
        for link in &span.links {
            self.token::<LinkHead>(&(
                &link.trace_id,
                &link.span_id,
                &link.trace_state,
                link.flags,
                link.dropped_attributes,
            ));
            self.attributes(&link.attributes);
        }
        self.records.push(PreparedRecord {
            span_id: Some(span.id.to_bytes()),
            times: [span.start_ns, span.end_ns],
            symbols: first..self.symbols.len(),
        });
    }

    fn log(&mut self, log: &LogRecord) {
        let first = self.symbols.len();
        self.origin(&log.origin);
        self.token(&LogHead {
            trace_id: &log.trace_id,
            span_id: &log.span_id,
            severity: (log.severity, &log.severity_text),
            event_name: &log.event_name,
            dropped: log.dropped_attributes,
            flags: log.flags,
        });
        walk("", &log.body, &mut |key, value| self.value(key, value));
        self.attributes(&log.attributes);
        self.records.push(PreparedRecord {
            span_id: None,
            times: [log.time_ns, log.observed_ns],
            symbols: first..self.symbols.len(),
        });
    }

    fn origin(&mut self, origin: &Arc<Origin>) {
        if let Some((_, symbol)) = self.origin.as_ref().filter(|(last, _)| Arc::ptr_eq(last, origin)) {
            return self.symbols.push(symbol.clone());
        }
        let Origin { resource, scope } = &**origin;
        let mut values = Vec::new();
        for attributes in [&resource.attributes, &scope.attributes] {
            walk_all(attributes, &mut |key, value| values.push((key, value, value.and_then(Value::text))));
        }
        self.token(&OriginSymbol {
            schema_urls: [&resource.schema_url, &scope.schema_url],
            dropped: [resource.dropped_attributes, scope.dropped_attributes],
            scope: (&scope.name, &scope.version),
            entity_refs: resource
                .entity_refs
                .iter()
                .cloned()
                .map(|entity| (entity.schema_url, entity.kind, entity.id_keys, entity.description_keys))
                .collect(),
            heads: values
                .iter()
                .map(|(key, value, text)| (*key, text.as_deref().map_or_else(|| shape(*value), Shape::Short)))
                .collect(),
        });
        self.origin = self.symbols.last().map(|symbol| (origin.clone(), symbol.clone()));
    }

    fn attributes(&mut self, attributes: &Attributes) {
        walk_all(attributes, &mut |key, value| self.value(key, value));
    }

    fn value(&mut self, key: &str, value: Option<&Value>) {
        match value.and_then(Value::text) {
            Some(text) if text.len() < SHORTEST => self.token::<Head>(&(key, Shape::Short(&text))),
            Some(text) => {
                self.token::<Head>(&(key, Shape::Text));
                split(&text, |piece| self.piece(piece));
            }
            None => self.token::<Head>(&(key, shape(value))),
        }
    }

    fn token<T: Serialize>(&mut self, token: &T) {
        let start = self.bytes.len();
        postcard::to_io(token, &mut self.bytes).expect("writing to memory cannot fail");
        self.symbols.push(Symbol {
            hash: symbol_hash(&self.bytes[start..], false),
            bytes: start..self.bytes.len(),
            is_piece: false,
        });
    }

    fn piece(&mut self, piece: &str) {
        let hash = symbol_hash(piece.as_bytes(), true);
        let bytes = self.copied.entry(hash).or_insert_with(|| {
            self.bytes.extend_from_slice(piece.as_bytes());
            self.bytes.len() - piece.len()..self.bytes.len()
        });
        self.symbols.push(Symbol { hash, bytes: bytes.clone(), is_piece: true });
    }
}

/// Visits a value and all within it. `None` closes a list or a map.
fn walk<'a>(key: &'a str, value: &'a Value, visit: &mut impl FnMut(&'a str, Option<&'a Value>)) {
    visit(key, Some(value));
    match value {
        Value::Map(attributes) => walk_all(attributes, visit),
        Value::List(values) => {
            values.iter().for_each(|value| walk("", value, visit));
            visit("", None);
        }
        _ => {}
    }
}

fn walk_all<'a>(attributes: &'a Attributes, visit: &mut impl FnMut(&'a str, Option<&'a Value>)) {
    attributes.iter().for_each(|(key, value)| walk(key, value, visit));
    visit("", None);
}

fn shape(value: Option<&Value>) -> Shape<'_> {
    match value {
        None => Shape::End,
        Some(Value::Empty) => Shape::Empty,
        Some(Value::Bool(value)) => Shape::Bool(*value),
        Some(Value::Int(value)) => Shape::Int(*value),
        Some(Value::Double(value)) => Shape::Double(*value),
        Some(Value::Bytes(bytes)) => Shape::Bytes(bytes),
        Some(Value::Text(_)) => Shape::Text,
        Some(Value::List(_)) => Shape::List,
        Some(Value::Map(_)) => Shape::Map,
    }
}

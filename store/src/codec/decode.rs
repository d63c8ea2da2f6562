//! Reads a trace's chunks back as records. Repeated pieces of text are shared, not copied.

use std::iter::Peekable;
use std::sync::Arc;

use backtrail_domain::{
    Attributes, EntityRef, Event, Link, LogRecord, Origin, Resource, Scope, Span, SpanId, Status, Text, Trace, TraceId,
    Value,
};
use foldhash::HashMap;
use serde::Deserialize;

use super::tokens::{EventHead, Head, LinkHead, LogHead, OriginSymbol, Shape, SpanHead};
use super::{Clock, Predictor, open};
use crate::{Result, StoreError};

#[derive(Default)]
pub(crate) struct Decoder {
    symbols: Vec<Symbol>,
    /// The bytes of every symbol that is not a piece.
    tokens: Vec<u8>,
    origins: HashMap<u32, Arc<Origin>>,
    predictor: Predictor,
    clock: Clock,
    weight: usize,
}

enum Symbol {
    Piece(Arc<str>),
    /// Where it starts in `tokens`.
    Token(usize),
}

impl Decoder {
    /// Adds a decompressed chunk's records to `trace`. Chunks must come in order.
    pub(crate) fn decode(&mut self, plain: &[u8], trace: &mut Trace) -> Result<()> {
        self.read(plain, trace).ok_or(StoreError::Damaged)
    }

    pub(crate) fn weight_bytes(&self) -> usize {
        self.weight
    }

    fn read(&mut self, plain: &[u8], trace: &mut Trace) -> Option<()> {
        let (chunk, new_symbols) = open(plain)?;
        for (bytes, is_piece) in new_symbols {
            if is_piece {
                self.symbols.push(Symbol::Piece(str::from_utf8(bytes).ok()?.into()));
            } else {
                self.symbols.push(Symbol::Token(self.tokens.len()));
                self.tokens.extend_from_slice(bytes);
            }
        }
        self.weight += 2 * chunk.bytes.len();
        let (mut sequence, mut numbers) = (chunk.sequence.into_iter(), Vec::new());
        for (record, times) in chunk.records.into_iter().zip(chunk.times) {
            self.predictor.decode(record.symbols, &mut sequence, &mut numbers)?;
            self.weight += 700 + 60 * numbers.len();
            let times = self.clock.decode(times);
            let (first, rest) = numbers.split_first()?;
            let origin = self.origin(*first)?;
            let mut source = Symbols { decoder: self, numbers: rest.iter().peekable() };
            match record.span_id {
                Some(id) => trace.spans.push(source.span(origin, trace.id, SpanId::from_bytes(&id).ok()?, times)?),
                None => trace.logs.push(source.log(origin, times)?),
            }
        }
        Some(())
    }

    fn token<'a, T: Deserialize<'a>>(&'a self, number: u32) -> Option<T> {
        match self.symbols.get(number as usize)? {
            Symbol::Token(start) => postcard::from_bytes(&self.tokens[*start..]).ok(),
            Symbol::Piece(_) => None,
        }
    }

    fn origin(&mut self, number: u32) -> Option<Arc<Origin>> {
        if let Some(known) = self.origins.get(&number) {
            return Some(known.clone());
        }
        let stored: OriginSymbol = self.token(number)?;
        let mut heads = stored.heads.into_iter();
        let entity =
            |(schema_url, kind, id_keys, description_keys)| EntityRef { schema_url, kind, id_keys, description_keys };
        let origin = Arc::new(Origin {
            resource: Resource {
                attributes: heads.attributes()?,
                dropped_attributes: stored.dropped[0],
                entity_refs: stored.entity_refs.into_iter().map(entity).collect(),
                schema_url: stored.schema_urls[0].to_owned(),
            },
            scope: Scope {
                name: stored.scope.0.to_owned(),
                version: stored.scope.1.to_owned(),
                attributes: heads.attributes()?,
                dropped_attributes: stored.dropped[1],
                schema_url: stored.schema_urls[1].to_owned(),
            },
        });
        self.origins.insert(number, origin.clone());
        Some(origin)
    }
}

/// A source of attribute heads.
trait Heads<'a> {
    fn head(&mut self) -> Option<Head<'a>>;

    fn pieces(&mut self) -> Vec<Arc<str>> {
        Vec::new()
    }

    fn attributes(&mut self) -> Option<Attributes> {
        let mut found = Vec::new();
        loop {
            match self.head()? {
                (_, Shape::End) => return Some(Attributes(found)),
                (key, shape) => found.push((key.to_owned(), self.value(shape)?)),
            }
        }
    }

    fn value(&mut self, shape: Shape) -> Option<Value> {
        Some(match shape {
            Shape::End => return None,
            Shape::Empty => Value::Empty,
            Shape::Bool(value) => Value::Bool(value),
            Shape::Int(value) => Value::Int(value),
            Shape::Double(value) => Value::Double(value),
            Shape::Short(text) => text.into(),
            Shape::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
            Shape::Text => Value::Text(Text::from_pieces(self.pieces())),
            Shape::List => Value::List(self.attributes()?.0.into_iter().map(|(_, value)| value).collect()),
            Shape::Map => Value::Map(self.attributes()?),
        })
    }
}

impl<'a> Heads<'a> for std::vec::IntoIter<Head<'a>> {
    fn head(&mut self) -> Option<Head<'a>> {
        self.next()
    }
}

/// The symbols of one record.
struct Symbols<'a> {
    decoder: &'a Decoder,
    numbers: Peekable<std::slice::Iter<'a, u32>>,
}

impl<'a> Heads<'a> for Symbols<'a> {
    fn head(&mut self) -> Option<Head<'a>> {
        self.token()
    }

    fn pieces(&mut self) -> Vec<Arc<str>> {
        let mut pieces = Vec::new();
        while let Some(Symbol::Piece(piece)) =
            self.numbers.peek().and_then(|number| self.decoder.symbols.get(**number as usize))
        {
            pieces.push(piece.clone());
            self.numbers.next();
        }
        pieces
    }
}

impl<'a> Symbols<'a> {
    fn token<T: Deserialize<'a>>(&mut self) -> Option<T> {
        self.decoder.token(*self.numbers.next()?)
    }

    fn span(
        &mut self,
        origin: Arc<Origin>,
        trace_id: TraceId,
        id: SpanId,
        [start_ns, end_ns]: [u64; 2],
    ) -> Option<Span> {
        let head: SpanHead = self.token()?;
        Some(Span {
            origin,
            trace_id,
            id,
            parent_id: head.parent_id.to_vec(),
            trace_state: head.trace_state.to_owned(),
            flags: head.flags,
            name: head.name.to_owned(),
            kind: head.kind,
            start_ns,
            end_ns,
            attributes: self.attributes()?,
            dropped_attributes: head.dropped[0],
            events: (0..head.events).map(|_| self.event()).collect::<Option<_>>()?,
            dropped_events: head.dropped[1],
            links: (0..head.links).map(|_| self.link()).collect::<Option<_>>()?,
            dropped_links: head.dropped[2],
            status: Status { code: head.status.0, message: head.status.1.to_owned() },
        })
    }

    fn event(&mut self) -> Option<Event> {
        let (time_ns, name, dropped_attributes): EventHead = self.token()?;
        Some(Event { time_ns, name: name.to_owned(), attributes: self.attributes()?, dropped_attributes })
    }

    fn link(&mut self) -> Option<Link> {
        let (trace_id, span_id, trace_state, flags, dropped_attributes): LinkHead = self.token()?;
        Some(Link {
            trace_id: trace_id.to_vec(),
            span_id: span_id.to_vec(),
            trace_state: trace_state.to_owned(),
            flags,
            attributes: self.attributes()?,
            dropped_attributes,
        })
    }

    fn log(&mut self, origin: Arc<Origin>, [time_ns, observed_ns]: [u64; 2]) -> Option<LogRecord> {
        let head: LogHead = self.token()?;
        let (_, body) = self.head()?;
        Some(LogRecord {
            origin,
            trace_id: head.trace_id.to_vec(),
            span_id: head.span_id.to_vec(),
            time_ns,
            observed_ns,
            severity: head.severity.0,
            severity_text: head.severity.1.to_owned(),
            event_name: head.event_name.to_owned(),
            body: self.value(body)?,
            attributes: self.attributes()?,
            dropped_attributes: head.dropped,
            flags: head.flags,
        })
    }
}

//! The stored form of a trace: a series of chunks, one for each commit that touched it.
//!
//! A record (a span or a log record) is stored as its id, its times and a sequence of *symbols*.
//! A symbol is either a *piece* of a long string or a *token*, which holds anything else, such as
//! an attribute's key with a short value. Each distinct symbol is stored once in a trace, and is
//! then referred to by number. A stretch of symbols that follow one another as they did before is
//! stored as its length. So a history that every model call repeats costs a few bytes a call,
//! whether it is one JSON string or many attributes.
//!
//! A chunk holds its tokens itself. Its pieces are kept apart, where other traces can share them:
//! see `blocks`.
//!
//! Writing goes from [`PreparedTrace`] through [`Encoder`]; [`Decoder`] reads the chunks back.
//!
//! Invariant: users' stores hold this format, so changing it needs a new format version and a
//! migration. Only the places where `split` cuts are free to change.

mod chunk;
mod clock;
mod decode;
mod dictionary;
mod encode;
mod format_1;
mod predictor;
mod prepare;
mod split;
mod stretches;
mod symbol;
mod tokens;
mod values;

pub(crate) use self::chunk::{serialize_as_bytes, token_bytes};
pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::{Encoder, KeepPiece};
pub(crate) use self::format_1::convert_format_1;
pub(crate) use self::prepare::{KnownCuts, PreparedTrace, attribute_token};
pub(crate) use self::split::{CUT_CHARACTERS, MIN_TEXT_BYTES};
pub(crate) use self::symbol::{SymbolHash, hash_of_piece};

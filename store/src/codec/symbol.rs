//! The unit that a trace stores only once.

use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Copy)]
pub(super) struct Symbol<'a> {
    pub(super) kind: SymbolKind,
    pub(super) bytes: &'a [u8],
}

/// The discriminants are stored.
#[derive(Clone, Copy)]
pub(super) enum SymbolKind {
    /// One of the types in `tokens`, serialised.
    Token = 0,
    /// A part of a long string.
    Piece = 1,
}

/// Stands for a symbol's content: symbols with the same hash are taken to be equal.
pub(crate) type SymbolHash = u128;

/// A symbol's place in the order in which its trace first used them.
pub(super) type SymbolNumber = u32;

impl<'a> Symbol<'a> {
    pub(super) fn token(bytes: &'a [u8]) -> Self {
        let kind = SymbolKind::Token;
        Self { kind, bytes }
    }

    pub(super) fn piece(bytes: &'a [u8]) -> Self {
        let kind = SymbolKind::Piece;
        Self { kind, bytes }
    }

    /// A token and a piece differ even when their bytes are the same.
    pub(super) fn hash(self) -> SymbolHash {
        xxh3_128(self.bytes) ^ self.kind as u128
    }
}

pub(crate) fn hash_of_piece(piece: &str) -> SymbolHash {
    Symbol::piece(piece.as_bytes()).hash()
}

//! Keeps traces, and what was derived from them. This is the only crate with SQL.
//!
//! Callers use [`Read`] and [`Write`], whose comments are the contract that `tests/contract`
//! holds every back end to. No DuckDB type passes them.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

mod blocks;
mod codec;
mod compression;
mod contract;
mod duck;
mod engine;
mod error;
mod money;
mod outline;
mod overview;
mod packed;
mod search;
mod snippet;
mod tables;

pub use contract::{
    Analysed, Change, Channel, ListedRun, NoteSubject, Post, Read, Shelf, Store, Tail, Write,
};
pub use duck::{DuckStore, UpgradeProgress};
pub use error::{Result, StoreError};
pub use outline::{Outline, Section};
pub use packed::unpack;
pub use snippet::{Snippet, Snippets};
pub use tables::{Answer, SqlLimits, Tables};

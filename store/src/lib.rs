//! Keeps traces, and what was derived from them. This is the only crate with SQL.
//!
//! Callers use [`Read`] and [`Write`], whose comments are the contract that `tests/contract`
//! holds every back end to. No database's own type passes them.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

mod blocks;
mod catalogue;
mod click;
mod clock;
mod codec;
mod commit_queue;
mod compression;
mod contract;
mod copy;
mod duck;
mod engine;
mod error;
mod id_prefix;
mod money;
mod note_label;
mod open_traces;
mod outline;
mod overview;
mod packed;
mod page;
mod scan;
mod search;
mod size_limit;
mod snippet;
mod streams;
mod tables;

pub use click::{ClickHouseAddress, ClickHouseStore};
pub use contract::{
    Analysed, Change, Channel, ListedRun, NoteSubject, Peers, Post, Read, Share, Shelf, Store,
    Tail, Write,
};
pub use copy::{CopyProgress, copy_store};
pub use duck::{DuckStore, UpgradeProgress};
pub use error::{Result, StoreError};
pub use outline::{Outline, Section};
pub use packed::unpack;
pub use snippet::{Snippet, Snippets};
pub use streams::Revision;
pub use tables::{Answer, SqlLimits, Tables};

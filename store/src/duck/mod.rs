//! The DuckDB back end. `schema.sql` and `problems.sql` describe its tables.
//!
//! A trace has an *id*, which its sender chose, and a *key*, which the store gives it. Keys and the
//! numbers of blocks both come from the clock and only rise. The store's *version* is the number of
//! its latest block.
//!
//! `store` implements the traits, on the state in `shared`. Appends go through `commit_queue` to
//! the `writer`. Most other modules hold the SQL of one table or one question.
//!
//! Invariant: every write holds the writer's lock, so transactions never conflict and versions rise
//! in the order of their commits. Locks are taken in the order: upkeep, writer, database, any other.

mod block_table;
mod call_totals;

mod catalogue;
mod database;
mod entries;
mod file;
mod filter;
mod format;
mod groups;
mod handle;
mod id_filter;
mod labels;
mod listing;
mod name_list;
mod notes;
mod outbox;
mod outlines;
mod overview;
mod parts;
mod placements;
mod records;
mod retention;
mod rewrite;
mod room;
mod runs;

mod shared;
mod sightings;
mod sole_analyser;
mod sql;
mod store;
mod sweep;
mod upgrade;
mod writer;

pub use self::store::DuckStore;
pub use self::upgrade::UpgradeProgress;

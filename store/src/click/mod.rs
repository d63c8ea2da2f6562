//! The ClickHouse back end, which any number of nodes share. `schema.sql` describes its tables.
//!
//! It stores the same blocks as DuckDB does. What differs is that there is no transaction and no
//! single writer, so:
//!
//! - Each node writes a trace in a stream of its own: see `streams`. A run is listed under the
//!   lowest key of its streams. Keys and the numbers of blocks come from the clock, and end in the
//!   node's slot, so no two nodes make the same one.
//! - A row is changed by inserting a newer one, and which is newer is decided by what the rows say
//!   wherever nodes can race. Every write can be repeated.
//! - The few steps that must not overlap take a lock: see `nodes`.
//!
//! Invariant: a read sees every write that was acknowledged before it began. One server promises
//! that, and so does one replica, but two replicas do not.

mod address;
mod block_table;
mod catalogue;
mod client;
mod days;
mod filter;
mod labels;
mod news;
mod nodes;
mod outbox;
mod placements;
mod records;
mod retention;
mod runs;
mod schema;
mod shared;
mod stale;
mod store;
mod sweep;
mod totals;
mod writer;

pub use self::address::ClickHouseAddress;
pub use self::store::ClickHouseStore;

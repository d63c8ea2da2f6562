//! The suite that every back end must pass, and in `file` and `sql` what is particular to DuckDB.

mod compaction;
mod file;
mod groups;
mod notes;
mod outbox;
mod random;
mod records;
mod retention;
mod runs;
mod search;
mod sql;
mod support;
mod upgrade;

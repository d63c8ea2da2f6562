//! The suite that every back end must pass, and in `file` and `nodes` what is particular to one.

mod clickhouse;
mod compaction;
mod copy;
mod file;
mod groups;
mod nodes;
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

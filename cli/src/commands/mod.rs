//! The commands, each with its options, grouped by what they are for.

pub(crate) mod blame;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod files;
pub(crate) mod jobs;
pub(crate) mod look;
pub(crate) mod mcp;
pub(crate) mod migrate;
pub(crate) mod problems;
pub(crate) mod record;
pub(crate) mod replay;
pub(crate) mod serve;
pub(crate) mod sql;
pub(crate) mod suite;
pub(crate) mod upkeep;

mod experiment;
mod filters;
pub(crate) mod fork;
mod program;
mod report;
mod stepping;
mod trial;

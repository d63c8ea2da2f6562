pub(crate) mod files;
pub(crate) mod harness;
pub(crate) mod look;
pub(crate) mod mcp;
pub(crate) mod replay;
pub(crate) mod sql;
pub(crate) mod suite;
pub(crate) mod upkeep;

mod describe;
mod stepping;

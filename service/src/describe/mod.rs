//! Runs, steps and diffs as plain text, for commands to print and MCP tools to return.

mod commands;
mod diff;
mod layout;
mod problem;
mod rows;
mod run;
mod stack;
mod step;

pub use commands::{commands, quoted};
pub use diff::{diff, line_diff};
pub use layout::{inert, table, without_logins};
pub use problem::{comparison, problem, problem_table, reach};
pub use rows::{csv, row_table};
pub use run::{Fact, blame_command, facts, finding, outcome, run_table, test_command};
pub use stack::stack_traces;
pub use step::{checkpoint, step_in_full, step_table, step_with_checkpoint};

//! The `backtrail` command: arguments, configuration and wiring.
//!
//! Commands that read or store runs always speak the HTTP API: to the server that holds the data
//! folder when there is one, and to the same routes in this process when there is not.

mod arguments;
mod client;
mod commands;
mod config;
mod demo;
mod error;
mod output;
mod serve;
mod workspace;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::arguments::{Arguments, Command};
use crate::commands::{files, harness, look, mcp, replay, sql, suite, upkeep};
use crate::error::{Exit, Result};
use crate::workspace::Workspace;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let exit = run(Arguments::parse()).unwrap_or_else(|error| error.report());
    ExitCode::from(exit as u8)
}

fn run(arguments: Arguments) -> Result<Exit> {
    let workspace = || Workspace::new(&arguments.place);
    match arguments.command {
        Command::Serve(options) => serve::serve(&workspace()?, options),
        Command::Demo(ports) => demo::demo(ports),
        Command::Import(options) => files::import(&workspace()?, &options),
        Command::Export(options) => files::export(&workspace()?, &options),
        Command::Runs(options) => look::runs(&workspace()?, &options),
        Command::Show(options) => look::show(&workspace()?, &options),
        Command::Diff(options) => look::diff(&workspace()?, &options),
        Command::Sql(options) => sql::sql(&workspace()?, &options),
        Command::Run(options) => harness::run(&workspace()?, options),
        Command::Resume(options) => harness::resume(&workspace()?, &options),
        Command::Approve(options) => harness::approve(&workspace()?, &options),
        Command::Deny(options) => harness::deny(&workspace()?, options),
        Command::Reconcile(options) => harness::reconcile(&workspace()?, options),
        Command::Replay(options) => replay::replay(&workspace()?, &options),
        Command::Fork(options) => replay::fork(&workspace()?, &options),
        Command::Test(options) => suite::test(&options),
        Command::Mcp(options) => mcp::mcp(workspace()?, &options),
        Command::Pin(options) => upkeep::pin(&workspace()?, &options),
        Command::Delete(options) => upkeep::delete(&workspace()?, &options),
        Command::Backup(options) => upkeep::backup(&workspace()?, &options),
        Command::Restore(options) => upkeep::restore(&workspace()?, &options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "backtrail", &mut script);
            output::write_bytes(&script).map(|()| Exit::Done)
        }
    }
}

//! The `backtrail` command: arguments, configuration and printing.
//!
//! Invariant: a command decides nothing about runs. It turns its flags into a call of `service` or
//! `server`, and the result into text and an exit status.

mod arguments;
mod commands;
mod config;
mod error;
mod output;
mod place;
mod process;

use std::process::ExitCode;

use backtrail_service::describe::without_logins;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use crate::arguments::{Arguments, Command};
use crate::commands::{
    blame, demo, doctor, files, fork, jobs, look, mcp, migrate, problems, record, replay, serve,
    sql, suite, upkeep,
};
use crate::error::{Error, Exit, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    backtrail_service::replay::supervise_if_asked();

    let result = match Arguments::try_parse() {
        Ok(arguments) => run(arguments),
        Err(error) => show_usage(error),
    };
    let exit = match result {
        Ok(exit) => exit,
        Err(Error::ReaderLeft) => Exit::Done,
        Err(Error::Failed(mut error)) => {
            error.cause = without_logins(&error.cause);
            output::tell(format!("error: {error}"));
            Exit::CouldNot
        }
    };
    ExitCode::from(exit.status())
}

/// Prints help or a usage error as clap does, except for the password of an address that it quotes.
fn show_usage(error: clap::Error) -> Result<Exit> {
    let message = error.to_string();
    let discreet = without_logins(&message);
    if !error.use_stderr() || discreet == message {
        error.exit();
    }
    output::tell(discreet.trim_end());
    Ok(Exit::CouldNot)
}

fn run(Arguments { place, command }: Arguments) -> Result<Exit> {
    match command {
        Command::Serve(options) => serve::serve(&place, options),
        Command::Demo(ports) => demo::demo(ports),
        Command::Doctor(options) => doctor::doctor(&place.workspace()?, &options),
        Command::Record(options) => record::record(&place.workspace()?, &options),
        Command::Import(options) => files::import(&place.workspace()?, options),
        Command::Export(options) => files::export(&place.workspace()?, options),
        Command::Problems(options) => problems::problems(&place.workspace()?, options),
        Command::Compare(options) => problems::compare(&place.workspace()?, options),
        Command::Blame(options) => blame::blame(&place.workspace()?, &options),
        Command::Runs(options) => look::runs(&place.workspace()?, options),
        Command::Show(options) => look::show(&place.workspace()?, &options),
        Command::Diff(options) => look::diff(&place.workspace()?, &options),
        Command::Sql(options) => sql::sql(&place.workspace()?, options),
        Command::Run(options) => jobs::run(&place.workspace()?, options),
        Command::Resume(options) => jobs::resume(&place.workspace()?, &options),
        Command::Approve(options) => jobs::approve(&place.workspace()?, &options),
        Command::Deny(options) => jobs::deny(&place.workspace()?, options),
        Command::Reconcile(options) => jobs::reconcile(&place.workspace()?, options),
        Command::Replay(options) => replay::replay(&place.workspace()?, &options),
        Command::Fork(options) => fork::fork(&place.workspace()?, &options),
        Command::Test(options) => suite::test(&place, &options),
        Command::InternalAttach(options) => suite::attach(&options),
        Command::Mcp(options) => mcp::mcp(place.workspace()?, &options),
        Command::Pin(options) => upkeep::pin(&place.workspace()?, &options),
        Command::Delete(options) => upkeep::delete(&place.workspace()?, &options),
        Command::Backup(options) => upkeep::backup(&place.workspace()?, &options),
        Command::Restore(options) => upkeep::restore(&place.workspace()?, &options),
        Command::Migrate(options) => migrate::migrate(&place.workspace()?, &options),
        Command::Completions { shell } => completions(shell),
    }
}

fn completions(shell: Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "backtrail", &mut script);
    output::write_bytes(&script)?;
    Ok(Exit::Done)
}

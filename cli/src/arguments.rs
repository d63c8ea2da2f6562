//! The command line. Each command's own options are beside its code.

use clap::{Parser, Subcommand};

use crate::commands::{
    blame, doctor, files, fork, jobs, look, mcp, migrate, problems, record, replay, serve, sql,
    suite, upkeep,
};
use crate::place::Place;

/// An agent trace store and replay debugger.
#[derive(Parser)]
#[command(name = "backtrail", version, after_help = EXAMPLES)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(crate) place: Place,
    #[command(subcommand)]
    pub(crate) command: Command,
}

const EXAMPLES: &str = "Examples:
  backtrail demo                              See it on example runs
  backtrail serve                             Take traces on ports 4318 and 4317
  backtrail problems --since 24h              What went wrong?
  backtrail replay last --sealed -- CMD       Run it again, with no model and no side effect

RUN is a trace id, a unique prefix of one, `last`, or the URL of a run's page.
Exit status 2 always means that the command could not do its work.";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Take OTLP, and serve the UI and the API
    Serve(serve::Options),
    /// Serve example runs, made on the spot with no key and no network
    #[command(
        after_help = "The runs are kept in a temporary folder, whatever --data says, and removed at the end."
    )]
    Demo(serve::Ports),
    /// Run an agent once, and say whether its telemetry is good enough
    Doctor(doctor::Doctor),
    /// Record a run of a program that has no telemetry
    Record(record::Record),
    /// Read traces from files and folders
    Import(files::Import),
    /// Write a run out, or all runs as Parquet
    Export(files::Export),
    /// List what goes wrong, by cause; show, resolve or mute one problem
    Problems(problems::Problems),
    /// Compare two versions of an agent
    Compare(problems::Compare),
    /// List runs, newest first
    Runs(look::Runs),
    /// Show a run's findings and steps
    Show(look::Show),
    /// Align two runs and show where they part
    Diff(look::Diff),
    /// Query runs, findings, steps and spans
    Sql(sql::Sql),
    /// Run an agent file in the durable harness
    Run(jobs::Run),
    /// Go on with a harness run
    Resume(jobs::ResumeRun),
    /// Allow a call that waits for approval, and go on
    Approve(jobs::Approve),
    /// Refuse a call that waits for approval, and go on
    Deny(jobs::Deny),
    /// Say whether a call in doubt took effect, and go on
    Reconcile(jobs::Reconcile),
    /// Drive a run again from its recording
    Replay(replay::Replay),
    /// Replay up to a step, change something, and go on live
    Fork(fork::ForkRun),
    /// Find by forking the step after which a run could no longer be saved
    Blame(blame::BlameRun),
    /// Make regression tests of runs, and run them
    Test(suite::Test),
    #[command(hide = true)]
    InternalAttach(suite::Attach),
    /// Serve runs to a coding agent, over MCP on standard input and output
    Mcp(mcp::Mcp),
    /// Spare a run from retention
    Pin(upkeep::Pin),
    /// Remove runs for good
    Delete(upkeep::Delete),
    /// Copy the store and the journals to a new folder, even while serving
    Backup(upkeep::Backup),
    /// Fill an empty data folder from a backup
    Restore(upkeep::Restore),
    /// Copy the data folder's runs, notes and pins to ClickHouse
    Migrate(migrate::Migrate),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(backtrail completions bash)")]
    Completions { shell: clap_complete::Shell },
}

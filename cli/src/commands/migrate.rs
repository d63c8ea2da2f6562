//! `migrate`.

use std::cell::Cell;

use backtrail_domain::text;
use backtrail_service::{ClickHouseAddress, CopyProgress, Error, Salts, Workspace};
use clap::Args;

use crate::error::{Exit, Result};
use crate::output::{say, tell};

/// Progress is told in steps of this many percent.
const PROGRESS_STEP: usize = 5;

#[derive(Args)]
#[command(
    after_help = "The data folder keeps its runs. If this is interrupted, run it again.

Example:\n  backtrail migrate --clickhouse http://localhost:8123"
)]
pub(crate) struct Migrate {
    /// The database to copy to. With a password in it, prefer the variable
    #[arg(
        long,
        env = "BACKTRAIL_CLICKHOUSE",
        hide_env_values = true,
        value_name = "URL"
    )]
    clickhouse: String,
}

pub(crate) fn migrate(workspace: &Workspace, options: &Migrate) -> Result<Exit> {
    let address: ClickHouseAddress = options.clickhouse.parse().map_err(Error::from)?;
    let told_steps = Cell::new(None);
    let report = |progress: CopyProgress| {
        let percent = 100 * progress.verified_traces / progress.total_traces.max(1);
        let steps = Some(percent / PROGRESS_STEP);
        if told_steps.replace(steps) != steps {
            tell(format!(
                "{percent:3}%  {} of {}",
                progress.verified_traces,
                text::count(progress.total_traces, "trace")
            ));
        }
    };
    let migration = workspace.migrate(&address, &report)?;

    if migration.salts == Salts::Different {
        tell(
            "note: that database has another redaction salt, so a text has other digests in these runs than in new ones",
        );
    }
    let copied = migration.copied;
    say(format!(
        "Copied and verified {}, {} and {} in {address}",
        text::count(copied.verified_traces, "trace"),
        text::count(copied.notes, "note"),
        text::count(copied.pins, "pin"),
    ))?;
    if copied.found_traces > 0 {
        say(format!(
            "It had {} already",
            text::count(copied.found_traces, "trace")
        ))?;
    }
    warn_of_differences(&copied);
    Ok(Exit::Done)
}

fn warn_of_differences(copied: &CopyProgress) {
    let differences = [
        (
            copied.runs_with_other_labels,
            "run",
            "with other notes or pins",
        ),
        (copied.other_decisions, "problem", "with another status"),
        (
            copied.extra_traces as usize,
            "trace",
            "that the folder lacks",
        ),
    ];
    for (count, noun, how) in differences.into_iter().filter(|(count, ..)| *count > 0) {
        tell(format!(
            "warning: ClickHouse has {} {how}, left as found. For an exact copy, migrate to an empty database",
            text::count(count, noun)
        ));
    }
}

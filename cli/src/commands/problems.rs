//! `problems` and `compare`.

use backtrail_service::problems::{ProblemFilter, Triage};
use backtrail_service::query::RunFilter;
use backtrail_service::versions::TwoVersions;
use backtrail_service::{Connection, Workspace, describe};
use clap::{ArgGroup, Args};

use super::filters::Filters;
use crate::error::{Exit, Result};
use crate::output::{say, say_json, tell};

#[derive(Args)]
#[command(after_help = "Replays and forks are left out.

Examples:
  backtrail problems --since 24h --environment production
  backtrail problems 8c1f              Whom it hit, and the command that makes its test
  backtrail problems 8c1f --resolve")]
#[command(group(ArgGroup::new("triage").requires("id")))]
pub(crate) struct Problems {
    /// Show the problem with this id, or this start of one
    #[arg(value_name = "PROBLEM")]
    id: Option<String>,
    /// Mark it as fixed. If a later run has it, it is regressed
    #[arg(long, group = "triage")]
    resolve: bool,
    /// Send no alert about it
    #[arg(long, group = "triage")]
    mute: bool,
    /// Undo --resolve or --mute
    #[arg(long, group = "triage")]
    reopen: bool,
    /// open, regressed, resolved, muted, or unresolved for the first two [default: all]
    #[arg(long, conflicts_with = "id")]
    status: Option<String>,
    /// Print what /api/problems answers
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

impl Problems {
    fn triage(&self) -> Option<Triage> {
        let flags = [
            (self.resolve, Triage::Resolved),
            (self.mute, Triage::Muted),
            (self.reopen, Triage::Open),
        ];
        flags
            .into_iter()
            .find_map(|(is_given, triage)| is_given.then_some(triage))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
}

pub(crate) fn problems(workspace: &Workspace, options: Problems) -> Result<Exit> {
    let triage = options.triage();
    let format = if options.json {
        Format::Json
    } else {
        Format::Text
    };
    let filter = RunFilter::from(options.filters);
    let connection = workspace.connect()?;

    match (options.id, triage) {
        (None, _) => list(
            &connection,
            &filter,
            &ProblemFilter {
                status: options.status,
            },
            format,
        )?,
        (Some(id), None) => {
            let detail = connection.problem(&id, &filter)?;
            match format {
                Format::Json => say_json(&detail)?,
                Format::Text => say(describe::problem(&detail, &workspace.flags()))?,
            }
        }
        (Some(id), Some(triage)) => {
            let problem = connection.triage(&id, triage)?;
            match format {
                Format::Json => say_json(&problem)?,
                Format::Text => say(format!(
                    "{} is {}: {}",
                    problem.id, problem.status, problem.title
                ))?,
            }
        }
    }
    Ok(Exit::Done)
}

fn list(
    connection: &Connection,
    filter: &RunFilter,
    wanted: &ProblemFilter,
    format: Format,
) -> Result<()> {
    let listed = connection.problems(filter, wanted)?;
    if format == Format::Json {
        return say_json(&listed);
    }
    if listed.problems.is_empty() {
        tell("No problems.");
        return Ok(());
    }

    say(describe::problem_table(&listed.problems))?;
    if listed.total > listed.problems.len() {
        tell(format!(
            "There are {} in all: narrow them with a filter.",
            listed.total
        ));
    }
    Ok(())
}

#[derive(Args)]
#[command(
    after_help = "A run's version is its gen_ai.agent.version, or else its service.version.

Examples:
  backtrail compare                    The last two versions to appear
  backtrail compare 1.0 1.1 --agent support"
)]
pub(crate) struct Compare {
    /// The earlier version
    a: Option<String>,
    /// The later version [default: the last to appear]
    b: Option<String>,
    /// Print what /api/versions/compare answers
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: Filters,
}

pub(crate) fn compare(workspace: &Workspace, options: Compare) -> Result<Exit> {
    let versions = TwoVersions {
        a: options.a,
        b: options.b,
    };
    let comparison = workspace
        .connect()?
        .compare_versions(&versions, &options.filters.into())?;
    if options.json {
        say_json(&comparison)?;
    } else {
        say(describe::comparison(&comparison))?;
    }
    Ok(Exit::Done)
}

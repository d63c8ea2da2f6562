//! `blame`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use backtrail_service::experiment::{Blame, BlameFinding, Experiment};
use backtrail_service::replay::{self, Confinement, KeepIn};
use backtrail_service::{Recording, Workspace, describe};
use clap::Args;

use super::experiment::{ExperimentOptions, rate, spending_lines, tell_budget, tell_of_fork};
use super::program::ProgramOptions;
use crate::error::{Error, Exit, Result};
use crate::output::{say, say_json};

#[derive(Args)]
#[command(
    after_help = "It forks the run at its model calls, with the live model that the environment names. A program is always
sealed, and tools are answered from the recording. Exit status: 0 whether or not a step stands out.

Examples:
  backtrail blame 3f2a --sealed -- python agent.py
  backtrail blame last --expect 'answer_contains = \"49.90\"' --max-cost 1"
)]
pub(crate) struct BlameRun {
    /// A run, or an exported file
    run: String,
    /// The most forks to make
    #[arg(long, value_name = "N", default_value = "40")]
    max_forks: NonZeroUsize,
    /// For a harness run: use this agent file in place of the recorded definition
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    agent: Option<PathBuf>,
    /// Do not store the fork that shows how the run could have gone
    #[arg(long)]
    no_store: bool,
    #[command(flatten)]
    experiment: ExperimentOptions,
    #[command(flatten)]
    program: ProgramOptions,
}

pub(crate) fn blame(workspace: &Workspace, options: &BlameRun) -> Result<Exit> {
    let recording = Arc::new(workspace.recording(&options.run)?);
    replay::check(&recording, None)?;
    let plan = options.program.plan(workspace, &options.run, &recording)?;
    let Some(expect) = options
        .experiment
        .expect()?
        .or(workspace.derived_expect(&recording, &plan))
    else {
        return Err(Error::new(
            "nothing shows that this run went wrong",
            "say what it should have done, as in --expect 'answer_contains = \"refunded\"'",
        ));
    };

    let confinement = options.program.confinement().unwrap_or(Confinement::Seal);
    let experiment = Experiment {
        workspace,
        recording: recording.clone(),
        plan,
        launch: options.program.unattended_launch(confinement),
        agent_file: options.agent.as_deref(),
        expect,
        max_cost_usd: options.experiment.max_cost_usd(),
        keep_in: (!options.no_store).then_some(KeepIn::DataFolder),
        on_fork: &tell_of_fork,
    };
    tell_budget(&experiment, options.max_forks.get(), 1);
    let blame = experiment.blame(options.max_forks.get())?;

    if options.experiment.json {
        say_json(&blame)?;
    } else {
        say(report(&blame, &recording))?;
    }
    Ok(Exit::Done)
}

fn report(blame: &Blame, recording: &Recording) -> String {
    let mut lines = vec![verdict(blame)];
    if let Some(number) = blame.step {
        let steps = recording.run.steps.iter();
        let own = steps.filter(|step| step.number == number || step.requested_by == Some(number));
        lines.push(describe::step_table(&own.cloned().collect::<Vec<_>>()));
    }

    lines.push(String::new());
    for evidence in &blame.evidence {
        let mark = if Some(evidence.step) == blame.step {
            "  <- the last that can be saved"
        } else {
            ""
        };
        lines.push(format!(
            "  from step {:>3}: {}{mark}",
            evidence.step,
            rate(evidence)
        ));
    }
    lines.extend(spending_lines(&blame.spending));
    if let Some(fork) = blame.good_fork {
        let run = recording.run.summary.trace_id.short();
        lines.push(format!(
            "To see how it could have gone: backtrail diff {run} {}",
            fork.short()
        ));
    }
    lines.join("\n")
}

fn verdict(blame: &Blame) -> String {
    // It rests on a guess at how forks behave, so it is never called certain.
    let percent = (blame.probability.unwrap_or_default() * 100.0)
        .floor()
        .min(99.0);
    match (blame.finding, blame.step) {
        (BlameFinding::Step, Some(step)) => {
            format!(
                "Step {step} is to blame ({percent}% likely): forks end well up to it, and seldom once its answer stands."
            )
        }
        (BlameFinding::NeverSaved, _) => format!(
            "No step stands out: forks fail from the first step on ({percent}% likely). \
             Look at the instructions, the tools' results or the code."
        ),
        _ if blame.spending.stopped_at_cost_limit => {
            "No step stands out in the forks that the cost limit allowed.".to_owned()
        }
        _ => "No step stands out in these forks. More of them may show one: raise --max-forks."
            .to_owned(),
    }
}

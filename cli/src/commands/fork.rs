//! `fork`.

use std::num::NonZeroUsize;
use std::sync::Arc;

use backtrail_service::experiment::{Expect, Experiment};
use backtrail_service::replay::{self, Fork, Plan, Program, Runner, Streams};
use backtrail_service::{Recording, Workspace};
use clap::Args;

use super::experiment::{ExperimentOptions, rate, spending_lines, tell_budget, tell_of_fork};
use super::trial::{TrialOptions, recorded_tools};
use crate::error::{Error, Exit, Result};
use crate::output::{say, say_json, tell};

#[derive(Args)]
#[command(
    after_help = "The live model is the one that OPENAI_API_KEY and OPENAI_BASE_URL name, or another provider's pair.
Sealed or without a program, tools are answered from the recording. Exit status: 0 if the new run
ends with an answer, otherwise 1; with --samples, 0. A TEXT of @FILE is read from that file; write @@ for
a text that starts with @.

Examples:
  backtrail fork last --at 2 --result '{\"status\": \"in transit\"}'
  backtrail fork 3f2a --at 5 --instructions @prompt.md --sealed -- python agent.py"
)]
pub(crate) struct ForkRun {
    /// The first step that is not taken from the recording
    #[arg(long, value_name = "STEP")]
    at: usize,
    /// Other instructions
    #[arg(long, value_name = "TEXT")]
    instructions: Option<String>,
    /// Another model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Another result for the tool call at the step, or just before it
    #[arg(long, value_name = "TEXT", alias = "tool-result")]
    result: Option<String>,
    /// Other text for a message, numbered as `show --step` numbers them
    #[arg(long, value_name = "N=TEXT")]
    message: Option<String>,
    /// Another turn cap
    #[arg(long, value_name = "N")]
    max_turns: Option<usize>,
    /// Really run tools with effects, when the recording has no such call
    #[arg(long)]
    run_tools: bool,
    /// Fork this many times, and say how often it ends well
    #[arg(long, value_name = "N", conflicts_with_all = ["listen", "report"])]
    samples: Option<NonZeroUsize>,
    #[command(flatten)]
    experiment: ExperimentOptions,
    #[command(flatten)]
    trial: TrialOptions,
}

pub(crate) fn fork(workspace: &Workspace, options: &ForkRun) -> Result<Exit> {
    let trial = &options.trial;
    if options.samples.is_none() && options.experiment.is_any_given() {
        return Err(Error::new(
            "--expect, --max-cost and --json are for sampling",
            "add --samples N; for one fork's report, use --report FILE",
        ));
    }
    let fork = options.to_fork()?;
    let recording = Arc::new(workspace.recording(&trial.run)?);
    replay::check(&recording, Some(&fork))?;

    if trial.has_program() && fork.max_turns.is_some() {
        tell(
            "note: the program keeps its own cap, \
             unless it reads `max_turns` from BACKTRAIL_REPLAY_INPUT",
        );
    }
    let plan = trial.program.plan(workspace, &trial.run, &recording)?;
    let mut tools = recorded_tools(&recording, &plan);
    tools.push("whatever the live model asks for".to_owned());

    let runner = trial.runner(Streams::Inherited, &tools)?;
    if let Some(samples) = options.samples {
        let experiment = options.to_experiment(workspace, recording, plan, &runner)?;
        return options.sample(&experiment, &fork, samples.get());
    }
    let forked = workspace.fork(&recording, &plan, &fork, runner)?;
    trial.conclude(workspace, forked)
}

impl ForkRun {
    fn to_experiment<'a>(
        &'a self,
        workspace: &'a Workspace,
        recording: Arc<Recording>,
        plan: Plan,
        runner: &Runner,
    ) -> Result<Experiment<'a>> {
        let expect = self
            .experiment
            .expect()?
            .or(workspace.derived_expect(&recording, &plan));
        let launch = match runner {
            Runner::Program(Program::Launched(launch)) => {
                self.trial.program.unattended_launch(launch.confinement)
            }
            _ => None,
        };
        Ok(Experiment {
            workspace,
            expect: expect.unwrap_or_else(|| Expect::no_worse_than(&recording.run.summary)),
            recording,
            plan,
            launch,
            agent_file: self.trial.agent.as_deref(),
            max_cost_usd: self.experiment.max_cost_usd(),
            keep_in: self.trial.keep_in(),
            on_fork: &tell_of_fork,
        })
    }

    fn sample(&self, experiment: &Experiment, fork: &Fork, samples: usize) -> Result<Exit> {
        tell_budget(experiment, samples, fork.at);
        let sampled = experiment.sample(fork, samples)?;
        if self.experiment.json {
            say_json(&sampled)?;
        } else {
            say(format!(
                "From step {}, {}.",
                fork.at,
                rate(&sampled.evidence)
            ))?;
            say(spending_lines(&sampled.spending).join("\n"))?;
        }
        Ok(Exit::Done)
    }

    fn to_fork(&self) -> Result<Fork> {
        Ok(Fork {
            at: self.at,
            instructions: self.instructions.as_deref().map(read_text).transpose()?,
            model: self.model.clone(),
            message: self.message.as_deref().map(read_message).transpose()?,
            result: self.result.as_deref().map(read_text).transpose()?,
            max_turns: self.max_turns,
            run_tools: self.run_tools,
        })
    }
}

/// The text itself, or the file that `@FILE` names. `@@` stands for a text's own `@`.
pub(super) fn read_text(argument: &str) -> Result<String> {
    match argument.strip_prefix('@') {
        Some(text) if text.starts_with('@') => Ok(text.to_owned()),
        Some(path) => std::fs::read_to_string(path).map_err(Error::at(path.as_ref())),
        None => Ok(argument.to_owned()),
    }
}

fn read_message(argument: &str) -> Result<(usize, String)> {
    if let Some((number, text)) = argument.split_once('=')
        && let Ok(number) = number.parse()
    {
        return Ok((number, read_text(text)?));
    }
    Err(Error::new(
        "--message needs a number and a text",
        "write it as --message '1=Where is my order?'",
    ))
}

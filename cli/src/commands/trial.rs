//! What `replay` and `fork` share: their flags, the user's consent, and how they conclude.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use backtrail_domain::{Outcome, Summary};
use backtrail_service::replay::{
    self, Confinement, Divergence, DivergenceKind, KeepIn, Plan, Program, Report, Runner, Streams,
    Trial, Verdict,
};
use backtrail_service::{Recording, Workspace, describe, run_name};
use clap::Args;

use super::program::ProgramOptions;
use super::report;
use crate::error::{Error, Exit, Result};
use crate::output::{ask, confirm, give, quoted, tell};

#[derive(Args)]
pub(super) struct TrialOptions {
    /// A run, or an exported file
    pub(super) run: String,
    /// For a harness run: use this agent file in place of the recorded definition
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "listen"])]
    pub(super) agent: Option<PathBuf>,
    /// Do not seal the program, and let its tools really run without asking
    #[arg(long, short)]
    yes: bool,
    /// Serve a program that you start yourself, on this port or on any
    #[arg(long, value_name = "PORT", num_args = 0..=1)]
    #[arg(default_missing_value = "0", conflicts_with_all = ["command", "weak_seal", "tools_to_run"])]
    listen: Option<u16>,
    /// Store the new run on the server that has the original, not locally
    #[arg(long)]
    push: bool,
    /// Do not store the new run
    #[arg(long, conflicts_with = "push")]
    no_store: bool,
    /// Also write the report to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    pub(super) program: ProgramOptions,
}

impl TrialOptions {
    pub(super) fn has_program(&self) -> bool {
        !self.program.command.is_empty() || self.listen.is_some()
    }

    /// Who is to drive the run. `tools` would really run in a program that is not sealed, so that
    /// needs the user's consent.
    pub(super) fn runner(&self, streams: Streams, tools: &[String]) -> Result<Runner<'_>> {
        if let Some(port) = self.listen {
            if !tools.is_empty() {
                warn_of(tools);
                if !self.yes {
                    confirm("Go on?")?;
                }
            }
            let on_ready = &print_variables;
            return Ok(Runner::Program(Program::Awaited { port, on_ready }));
        }
        if !self.has_program() {
            return Ok(Runner::Harness(self.agent.as_deref()));
        }

        let confinement = match self.program.confinement() {
            Some(confinement) => confinement,
            None if tools.is_empty() => Confinement::None,
            None => self.ask_how_to_run(tools)?,
        };
        Ok(Runner::Program(Program::Launched(
            self.program.launch(confinement, streams),
        )))
    }

    fn ask_how_to_run(&self, tools: &[String]) -> Result<Confinement> {
        warn_of(tools);
        if self.yes {
            return Ok(Confinement::None);
        }
        let hint = "add --sealed to answer them from the recording, or --yes to let them run";
        if !io::stdin().is_terminal() {
            return Err(Error::new(
                "this needs your consent, and there is no terminal to ask on",
                hint,
            ));
        }
        let reply = ask(
            "Seal the program, so that they do not (s), let them run (y), or stop (n)? [S/y/n]",
        );
        match reply.map(|reply| reply.to_lowercase()).as_deref() {
            Some("" | "s" | "seal" | "sealed") => Ok(Confinement::Seal),
            Some("y" | "yes") => Ok(Confinement::None),
            _ => Err(Error::new("nothing was done", hint)),
        }
    }

    /// Prints the report, keeps the new run, and gives the exit status.
    pub(super) fn conclude(&self, workspace: &Workspace, trial: Trial) -> Result<Exit> {
        let new_run = replay::summary_of(&trial.trace);
        tell(report::describe(&trial.report));
        let exit = match &trial.report.verdict {
            Verdict::Diverged(divergence) => {
                tell(format!(
                    "hint: {}",
                    self.next_step(divergence, &trial.report)
                ));
                Exit::Failed
            }
            Verdict::Forked { .. } => tell_outcome(&new_run),
            _ => Exit::Done,
        };

        if let Some(path) = &self.report {
            let json = format!("{:#}\n", serde_json::json!(trial.report));
            std::fs::write(path, json).map_err(Error::at(path))?;
        }
        let model_calls = trial.report.matched_model_calls + trial.report.live_model_calls;
        if !self.no_store && model_calls > 0 {
            self.keep(workspace, trial);
        }
        // A program has printed its own answer.
        if exit == Exit::Done
            && !self.has_program()
            && let Some(answer) = new_run.final_answer
        {
            give(format!("{answer}\n").as_bytes())?;
        }
        Ok(exit)
    }

    fn next_step(&self, divergence: &Divergence, report: &Report) -> String {
        let run = report.recorded.short();
        let step = divergence.step;
        if !divergence.suggested_rules.is_empty() {
            let flags = divergence.suggested_rules.join(" --volatile ");
            return format!(
                "only a date, an id or a path differs; to allow that, add --volatile {flags}"
            );
        }
        if divergence.kind == DivergenceKind::Ending {
            return format!("to see how the recorded run went on: backtrail show {run}");
        }

        let mut words = vec![format!("backtrail fork {run} --at {step}")];
        if !self.program.command.is_empty() {
            words.extend(self.program.flags_of_seal());
            words.push("--".to_owned());
            words.extend(self.program.command.iter().map(|word| quoted(word)));
        }
        format!("to go on live from there: {}", words.join(" "))
    }

    fn place(&self) -> KeepIn<'_> {
        if self.push {
            KeepIn::StoreOf(&self.run)
        } else {
            KeepIn::DataFolder
        }
    }

    /// Where new runs are stored, unless the user wants none.
    pub(super) fn keep_in(&self) -> Option<KeepIn<'_>> {
        (!self.no_store).then(|| self.place())
    }

    /// The verdict stands even if the new run cannot be kept.
    fn keep(&self, workspace: &Workspace, trial: Trial) {
        let report = trial.report.clone();
        if let Err(error) = workspace.keep(trial, self.place()) {
            return tell(format!("warning: the new run was not stored: {error}"));
        }

        let original = if self.run == run_name::LAST {
            report.recorded.short()
        } else {
            quoted(&self.run)
        };
        let new_run = report.run;
        tell(format!(
            "  stored as run {new_run}; compare with: backtrail diff {original} {}",
            new_run.short()
        ));
    }
}

/// Each tool that the recorded model asked for, with how often.
pub(super) fn recorded_tools(recording: &Arc<Recording>, plan: &Plan) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    let runs = plan.earlier_runs.iter().chain([recording]);
    for (name, count) in runs.flat_map(|run| replay::tools_asked_for(run)) {
        *counts.entry(name).or_default() += count;
    }
    counts
        .into_iter()
        .map(|(name, count)| format!("{name} ({count}×)"))
        .collect()
}

fn print_variables(variables: &BTreeMap<String, String>) {
    tell("Start your program with these variables. Ctrl-C ends the wait.");
    for (name, value) in variables {
        tell(format!("export {name}={}", quoted(value)));
    }
}

fn warn_of(tools: &[String]) {
    tell(format!(
        "These tools will really run, unless they are wrapped to take recorded results: {}",
        tools.join(", ")
    ));
}

fn tell_outcome(fork: &Summary) -> Exit {
    let outcome = describe::outcome(fork);
    match &fork.error {
        Some(error) => tell(format!("  outcome: {outcome}: {error}")),
        None => tell(format!("  outcome: {outcome}")),
    }
    if fork.outcome == Outcome::Ok {
        Exit::Done
    } else {
        Exit::Failed
    }
}

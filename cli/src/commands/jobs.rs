//! `run`, `resume`, `approve`, `deny` and `reconcile`.

use std::path::PathBuf;

use backtrail_domain::{TraceId, text};
use backtrail_service::Workspace;
use backtrail_service::jobs::{
    Decision, Durability, JobReport, NewJob, Overrides, Pending, Resume,
};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::error::{Exit, Result};
use crate::output::{give, tell};

#[derive(Args)]
struct Driving {
    /// A cap on turns, in place of the file's
    #[arg(long, value_name = "N")]
    max_turns: Option<usize>,
    /// A cap on tokens, in place of the file's
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// A cap on time, in place of the file's
    #[arg(long, value_name = "N")]
    max_seconds: Option<f64>,
    /// Go on although the agent file has changed
    #[arg(long)]
    allow_changed_agent: bool,
    /// When the journal reaches the disk [default: the file's, or sync]
    #[arg(long, value_name = "MODE", value_parser = durability())]
    durability: Option<Durability>,
}

fn durability() -> impl TypedValueParser<Value = Durability> {
    let names = PossibleValuesParser::new(["sync", "async", "exit"]);
    names.try_map(|name| serde_json::from_value(name.into()))
}

impl Driving {
    fn overrides(&self) -> Overrides {
        let mut resume = Resume::default();
        resume.max_turns = self.max_turns;
        resume.max_tokens = self.max_tokens;
        resume.max_seconds = self.max_seconds;
        resume.allow_changed_agent = self.allow_changed_agent;
        Overrides {
            resume,
            durability: self.durability,
        }
    }
}

#[derive(Args)]
#[command(
    after_help = "Prints the answer last. Exit status: 0 answered; 1 failed, capped or stalled; 3 waiting for a person.

Examples:
  backtrail run support.toml 'Refund order A-1042' --key ticket-881
  backtrail run support.toml 'And email me a receipt' --continue last"
)]
pub(crate) struct Run {
    #[arg(value_name = "AGENT.toml")]
    agent: PathBuf,
    /// The user's message
    task: String,
    /// Names the job: starting it again resumes its run, or returns its answer
    #[arg(long, value_name = "JOB", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Add the message to this finished run's conversation
    #[arg(long = "continue", value_name = "RUN")]
    follows: Option<String>,
    #[command(flatten)]
    driving: Driving,
}

pub(crate) fn run(workspace: &Workspace, options: Run) -> Result<Exit> {
    let job = NewJob {
        agent_file: &options.agent,
        task: options.task,
        key: options.key,
        follows: options.follows.as_deref(),
    };
    let announce = |run| tell(format!("run {run}"));
    conclude(&workspace.start_job(job, options.driving.overrides(), announce)?)
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  backtrail resume last\n  backtrail resume 3f2a --max-turns 40"
)]
pub(crate) struct ResumeRun {
    run: String,
    /// The agent file, if it has moved
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    #[command(flatten)]
    driving: Driving,
}

pub(crate) fn resume(workspace: &Workspace, options: &ResumeRun) -> Result<Exit> {
    go_on(workspace, workspace.resolve_job(&options.run)?, options)
}

fn go_on(workspace: &Workspace, run: TraceId, options: &ResumeRun) -> Result<Exit> {
    let overrides = options.driving.overrides();
    conclude(&workspace.resume_job(run, options.agent.as_deref(), overrides)?)
}

#[derive(Args)]
#[command(after_help = "Example:\n  backtrail approve last")]
pub(crate) struct Approve {
    #[command(flatten)]
    resume: ResumeRun,
    /// Which call, by name or digest, when several wait
    #[arg(long)]
    call: Option<String>,
    /// Only record the decision
    #[arg(long)]
    no_resume: bool,
}

pub(crate) fn approve(workspace: &Workspace, options: &Approve) -> Result<Exit> {
    decide(workspace, options, Decision::Approve)
}

#[derive(Args)]
#[command(after_help = "Example:\n  backtrail deny last --reason 'Over the refund limit'")]
pub(crate) struct Deny {
    #[command(flatten)]
    which: Approve,
    /// What the model is told
    #[arg(long)]
    reason: Option<String>,
}

pub(crate) fn deny(workspace: &Workspace, options: Deny) -> Result<Exit> {
    decide(workspace, &options.which, Decision::Deny(options.reason))
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  backtrail reconcile last --happened '{\"refund_id\": \"R-1\"}'\n  backtrail reconcile last --not-happened"
)]
pub(crate) struct Reconcile {
    #[command(flatten)]
    which: Approve,
    /// It took effect, with this result
    #[arg(long, value_name = "RESULT", required_unless_present = "not_happened")]
    happened: Option<String>,
    /// It did not, so it may be run
    #[arg(long, conflicts_with = "happened")]
    not_happened: bool,
}

pub(crate) fn reconcile(workspace: &Workspace, options: Reconcile) -> Result<Exit> {
    let decision = match options.happened {
        Some(result) => Decision::Happened(result),
        None => Decision::NotHappened,
    };
    decide(workspace, &options.which, decision)
}

fn decide(workspace: &Workspace, options: &Approve, decision: Decision) -> Result<Exit> {
    let done = match decision {
        Decision::Approve => "Approved",
        Decision::Deny(_) => "Denied",
        _ => "Reconciled",
    };
    let run = workspace.resolve_job(&options.resume.run)?;
    let call = workspace.decide(run, options.call.as_deref(), decision)?;
    tell(format!("{done} {} {}", call.tool, call.arguments));
    if options.no_resume {
        return Ok(Exit::Done);
    }

    let exit = go_on(workspace, run, &options.resume);
    if exit.is_err() {
        let run = run.short();
        tell(format!(
            "The decision is recorded. `backtrail resume {run}` goes on from it."
        ));
    }
    exit
}

/// Prints the answer, or else why there is none and what to do.
fn conclude(report: &JobReport) -> Result<Exit> {
    tell_of_mishaps(report);
    let ending = &report.ending;
    if let Some(answer) = &ending.answer {
        give(format!("{answer}\n").as_bytes())?;
        return Ok(Exit::Done);
    }

    let message = ending.message.as_deref().unwrap_or_default();
    tell(format!("{}: {message}", ending.outcome.as_str()));
    if !report.pending.is_empty() {
        for call in &report.pending {
            tell_how_to_decide(report, call);
        }
        return Ok(Exit::Waiting);
    }

    let run = report.run.short();
    let higher_cap = match ending.stop_reason.as_deref() {
        Some("turn_cap") => " --max-turns N",
        Some("token_cap") => " --max-tokens N",
        Some("time_cap") => " --max-seconds N",
        // This one is raised in the agent file.
        Some("output_cap") => " --allow-changed-agent",
        _ => "",
    };
    tell(format!(
        "See why with `backtrail show {run}`, or go on with `backtrail resume {run}{higher_cap}`"
    ));
    Ok(Exit::Failed)
}

fn tell_of_mishaps(report: &JobReport) {
    for destination in &report.unsent {
        tell(format!(
            "warning: some spans wait in the journal for {destination}; \
             the next run or resume sends them"
        ));
    }
    if let Some(last) = report.tool_errors.last() {
        let calls = text::count(report.tool_errors.len(), "tool call");
        let last = text::excerpt(last, 200);
        tell(format!("note: {calls} failed; the last said: {last}"));
    }
}

fn tell_how_to_decide(report: &JobReport, call: &Pending) {
    let mut target = report.run.short();
    if report.pending.len() > 1 {
        target += &format!(" --call {}", call.call);
    }

    tell(format!("  {} {}", call.tool, call.arguments));
    // Only a call that was started has a key, and it is in doubt. The others await approval.
    if let Some(key) = &call.idempotency_key {
        tell(format!("  its idempotency key: {key}"));
        tell(format!("  backtrail reconcile {target} --happened RESULT"));
        tell(format!("  backtrail reconcile {target} --not-happened"));
    } else {
        tell(format!("  backtrail approve {target}"));
        tell(format!("  backtrail deny {target} --reason TEXT"));
    }
}

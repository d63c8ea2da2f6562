//! Runs agent files in the durable harness, and answers the calls that wait for a person.
//!
//! Commands find these runs by their journals, so a job goes on with no store or server in reach.

use std::path::Path;

use backtrail_analysis::{Recording, Settings};
use backtrail_domain::{Facet, Message, Outcome, Part, Role, RunQuery, Summary, Trace, TraceId};
use backtrail_harness_lite::{AgentFile, Destination, Finished, Harness, HarnessError, Start};
pub use backtrail_harness_lite::{Decision, Durability, Ending, Pending, Resume};

use crate::error::{Error, Result};
use crate::files::create_private_folder;
use crate::run_name;
use crate::service::{OWN_STORE, Service};
use crate::workspace::Workspace;

pub struct NewJob<'a> {
    pub agent_file: &'a Path,
    pub task: String,
    /// Names the job: starting it again resumes its run, or returns its answer.
    pub key: Option<String>,
    /// A finished run whose conversation this one continues.
    pub follows: Option<&'a str>,
}

/// What a command puts in place of the agent file's settings.
pub struct Overrides {
    pub resume: Resume,
    pub durability: Option<Durability>,
}

/// Where a run stands when the harness stops driving it.
pub struct JobReport {
    pub run: TraceId,
    pub ending: Ending,
    pub pending: Vec<Pending>,
    /// The destinations that have not taken all of its spans.
    pub unsent: Vec<String>,
    /// What each failed tool call said. An answer can read well although a tool never started.
    pub tool_errors: Vec<String>,
}

/// The harness runs that need a person, those with an effect in doubt first.
#[derive(Default)]
pub struct Waiting {
    pub here: Vec<WaitingRun>,
    /// Those whose journals are in other folders, such as other nodes'.
    pub elsewhere: Vec<Summary>,
}

pub struct WaitingRun {
    pub summary: Summary,
    /// Empty once every call is decided, and the run only has to be resumed.
    pub pending: Vec<Pending>,
}

impl Workspace {
    /// `on_start` hears the run's id before the first step.
    pub fn start_job(
        &self,
        job: NewJob,
        overrides: Overrides,
        on_start: impl FnOnce(TraceId),
    ) -> Result<JobReport> {
        if job.task.trim().is_empty() {
            return Err(Error::invalid(
                "the task is empty",
                "say what the agent is to do",
            ));
        }
        let file = AgentFile::load(job.agent_file)?;

        let mut start = Start::new(job.task);
        start.key = job.key;
        start.resume = overrides.resume;
        if let Some(earlier) = job.follows {
            let earlier = self.unredacted_recording(earlier)?;
            start.history = history_after(&earlier)?;
            start.conversation_id = earlier.run.summary.conversation_id;
        }

        let harness = self.harness(overrides.durability.unwrap_or(file.durability()))?;
        let finished = harness.run_announced(&file.connect()?, start, on_start)?;
        report(&harness, finished)
    }

    /// Goes on with a run, under the agent file that it began with unless another is given.
    pub fn resume_job(
        &self,
        run: TraceId,
        agent_file: Option<&Path>,
        overrides: Overrides,
    ) -> Result<JobReport> {
        let state = self.journals().state(run)?;
        let Some(path) = agent_file.or(state.agent_file()) else {
            return Err(Error::conflict(
                "this run was not started from an agent file",
                "resume it from the program that started it, or give --agent FILE",
            ));
        };
        let file = AgentFile::load(path)?;

        let harness = self.harness(overrides.durability.unwrap_or(file.durability()))?;
        let finished = harness.resume(&file.connect()?, run, overrides.resume)?;
        report(&harness, finished)
    }

    /// Records a decision, and returns the call that it was about. `call` chooses among several.
    pub fn decide(&self, run: TraceId, call: Option<&str>, decision: Decision) -> Result<Pending> {
        Ok(self.journals().decide(run, call, decision)?)
    }

    pub fn has_journal(&self, run: TraceId) -> bool {
        self.journals().state(run).is_ok()
    }

    /// The run that a name means among this folder's journals.
    pub fn resolve_job(&self, name: &str) -> Result<TraceId> {
        let name = run_name::without_server(name).to_lowercase();
        let mut runs = self.journals().runs();
        if name == run_name::LAST {
            runs.truncate(1);
        } else {
            runs.retain(|run| !name.is_empty() && run.to_string().starts_with(&name));
        }

        match runs.as_slice() {
            [run] => Ok(*run),
            [] => match name.parse() {
                Ok(whole_id) => Err(HarnessError::NoJournal(whole_id).into()),
                Err(_) => Err(Error::not_found(
                    format!("no harness run here is named {name:?}"),
                    "check --data; `backtrail runs` lists runs",
                )),
            },
            _ => Err(Error::invalid(
                format!("{name} starts several ids"),
                "give more digits",
            )),
        }
    }

    /// From the journal where there is one, since the store's copy may be redacted.
    fn unredacted_recording(&self, run: &str) -> Result<Recording> {
        if let Ok(id) = self.resolve_job(run)
            && let Ok(state) = self.journals().state(id)
        {
            let mut trace = Trace::new(id);
            trace.spans = state.spans().to_vec();
            return Ok(Recording::of(trace, &Settings::default()));
        }
        self.recording(run)
    }

    /// A harness whose spans go to our store, and to any collector that the environment names.
    fn harness(&self, durability: Durability) -> Result<Harness> {
        create_private_folder(&self.folder)?;

        // It connects anew for each export, so that a long job does not keep the store locked.
        let workspace = self.clone();
        let send = move |request: &[u8]| {
            let connection = workspace.connect().map_err(|error| error.cause)?;
            connection
                .ingest_protobuf(request)
                .map_err(|error| error.cause)
        };
        let our_store = Destination::custom(self.url.as_deref().unwrap_or(OWN_STORE), send);

        let mut harness = self.journals().durability(durability).export_to(our_store);
        if let Some(destination) = Destination::from_env()? {
            harness = harness.export_to(destination);
        }
        Ok(harness)
    }
}

impl Service {
    /// Records a decision, and drives the run on if the operator allows its agent.
    ///
    /// Returns the outcome that the run then has, or `None` if someone else must resume it.
    pub fn decide(&self, run: TraceId, call: &str, decision: Decision) -> Result<Option<Outcome>> {
        self.harness.decide(run, Some(call), decision)?;

        self.resume_if_allowed(run).map_err(|error| {
            let flag = match error {
                HarnessError::AgentChanged(_) => " --allow-changed-agent",
                _ => "",
            };
            Error::conflict(
                format!("the decision is recorded, but the run cannot go on here: {error}"),
                format!("run `backtrail resume {}{flag}`", run.short()),
            )
        })
    }

    fn resume_if_allowed(
        &self,
        run: TraceId,
    ) -> std::result::Result<Option<Outcome>, HarnessError> {
        let Some(agent) = self.operator.agent(&self.harness.state(run)?)? else {
            return Ok(None);
        };
        let finished = self.harness.resume(&agent, run, Resume::default())?;
        Ok(Some(finished.ending.outcome))
    }

    /// Whether this folder has the run's journal, without which nothing of it can be decided here.
    pub fn has_journal(&self, run: TraceId) -> bool {
        self.harness.state(run).is_ok()
    }

    pub fn waiting_runs(&self) -> Result<Waiting> {
        const MAX_RUNS_PER_OUTCOME: usize = 200;

        let mut waiting = Waiting::default();
        for outcome in [Outcome::Uncertain, Outcome::Waiting] {
            let mut query =
                RunQuery::newest(MAX_RUNS_PER_OUTCOME).with(Facet::Outcome, outcome.as_str());
            query.without_replays = true;

            for summary in self.list(&query)?.runs {
                let Ok(state) = self.harness.state(summary.trace_id) else {
                    // Only harness runs count. Other frameworks go on in a new trace, so their old
                    // one would be listed here for ever.
                    if !summary.replay.needs_program {
                        waiting.elsewhere.push(summary);
                    }
                    continue;
                };
                let pending = state.pending();
                let has_not_gone_on = state.ending().is_some_and(|end| end.outcome == outcome);
                if !pending.is_empty() || has_not_gone_on {
                    waiting.here.push(WaitingRun { summary, pending });
                }
            }
        }
        Ok(waiting)
    }
}

/// The conversation of a run that ended with an answer, that answer included.
fn history_after(recording: &Recording) -> Result<Vec<Message>> {
    let run = &recording.run;
    let unanswered = || {
        let id = run.summary.trace_id.short();
        let cause = format!("run {id} has not ended with an answer");
        Error::conflict(cause, "`backtrail resume` it first")
    };

    let last_call = run
        .steps
        .iter()
        .rfind(|step| step.inside.is_none() && step.model().is_some())
        .ok_or_else(unanswered)?;
    let answer = last_call.model().and_then(|call| call.output.clone());
    let answer = answer.ok_or_else(unanswered)?;
    if run.summary.outcome != Outcome::Ok || Part::requests_in(&answer).next().is_some() {
        return Err(unanswered());
    }

    let prompt = recording.prompt(last_call);
    let (_instructions, conversation) = prompt.split_instructions();
    let mut history = conversation.to_vec();
    if !answer.is_empty() {
        history.push(Message::new(Role::Assistant, answer));
    }
    Ok(history)
}

fn report(harness: &Harness, finished: Finished) -> Result<JobReport> {
    // Every destination is in reach, so this is the time to send what earlier runs could not.
    if finished.unsent.is_empty() {
        harness.send_unsent();
    }

    let mut tool_errors = Vec::new();
    for span in harness.state(finished.run)?.spans() {
        if span.status.is_error() && span.name.starts_with("execute_tool") {
            tool_errors.push(span.status.message.to_string());
        }
    }

    Ok(JobReport {
        run: finished.run,
        ending: finished.ending,
        pending: finished.pending,
        unsent: finished.unsent,
        tool_errors,
    })
}

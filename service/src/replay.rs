//! Replays and forks, and keeping the runs that they make.
//!
//! The use cases that run a program build on this module.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use backtrail_analysis::{Recording, Settings};
use backtrail_domain::{Summary, Trace};
use backtrail_harness_lite::{AgentFile, HttpModel, Model};
pub use backtrail_replayer::{
    Checkpoint, Confinement, Divergence, DivergenceKind, Fork, Launch, Pace, Pacer, Plan, Program,
    ProgramEnd, Report, Streams, ToolServer, Trial, Verdict, supervise_if_asked, tools_asked_for,
};
use backtrail_replayer::{Driver, Live, ReplayError};
use ureq::http::Method;

use crate::cancellation::Cancellation;
use crate::client::{Client, path_segment};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::workspace::Workspace;

/// Who runs the agent's loop.
pub enum Runner<'a> {
    /// Our harness, under this agent file in place of the recorded definition if one is given.
    Harness(Option<&'a Path>),
    Program(Program<'a>),
}

/// Whether the run can be replayed, and the fork fits it. For asking before anything starts.
pub fn check(recording: &Recording, fork: Option<&Fork>) -> Result<()> {
    Ok(backtrail_replayer::check(recording, fork)?)
}

pub fn replay(recording: &Arc<Recording>, plan: &Plan, runner: Runner) -> Result<Trial> {
    let definition;
    let driver = match runner {
        Runner::Program(program) => Driver::Program(program),
        Runner::Harness(None) => Driver::Harness(None),
        Runner::Harness(Some(agent_file)) => {
            definition = AgentFile::load(agent_file)?.definition()?;
            Driver::Harness(Some(&definition))
        }
    };
    Ok(backtrail_replayer::replay(recording, plan, driver)?)
}

impl Service {
    /// Replays a harness run, and keeps the new run.
    pub fn replay(&self, name: &str) -> Result<Report> {
        let recording = self.recording(name)?;
        self.keep(replay(&recording, &Plan::default(), Runner::Harness(None))?)
    }

    /// Forks a run with the operator's model, and keeps the new run unless it is cancelled.
    pub fn fork(&self, name: &str, fork: Fork, cancellation: &Cancellation) -> Result<Report> {
        if fork.run_tools {
            return Err(Error::invalid(
                "the server runs no tools in a fork",
                "use `backtrail fork --run-tools`",
            ));
        }
        let model = |provider| Ok(cancellation.guard(self.operator.model(provider)?));
        let trial = backtrail_replayer::fork(
            &self.recording(name)?,
            &Plan::default(),
            &fork,
            Driver::Harness(None),
            &Live::Model(&model),
        )?;
        if cancellation.is_cancelled() {
            return Err(Error::conflict("the fork was cancelled", "start it again"));
        }
        self.keep(trial)
    }

    fn keep(&self, trial: Trial) -> Result<Report> {
        let report = trial.report.clone();
        self.runs.ingest(trial.into_trace().into())?;
        Ok(report)
    }
}

/// Where a command keeps the run that a replay made.
#[derive(Clone, Copy)]
pub enum KeepIn<'a> {
    DataFolder,
    /// Wherever the run of this name is.
    StoreOf(&'a str),
}

impl Workspace {
    /// Forks a run with the model that the environment, or the agent file, names.
    pub fn fork(
        &self,
        recording: &Arc<Recording>,
        plan: &Plan,
        fork: &Fork,
        runner: Runner,
    ) -> Result<Trial> {
        let drive = |driver, live| backtrail_replayer::fork(recording, plan, fork, driver, live);
        let model = |provider| Ok(Arc::new(HttpModel::from_env(provider)?) as Arc<dyn Model>);
        let model_alone = Live::Model(&model);

        let named_file = match runner {
            Runner::Harness(agent_file) => agent_file,
            Runner::Program(program) => {
                return Ok(drive(Driver::Program(program), &model_alone)?);
            }
        };
        // Commands come from the user's own file or journal, never from a trace.
        let journaled_file = self.journaled_agent_file(&recording.run.summary);
        let Some(path) = named_file.or(journaled_file.as_deref()) else {
            return Ok(drive(Driver::Harness(None), &model_alone)?);
        };

        let agent = AgentFile::load(path)?.connect()?;
        // The journal's file only lends its tools. A file that the user names also redefines them.
        let driver = Driver::Harness(named_file.map(|_| agent.definition()));
        let live = Live::Agent(&agent);
        Ok(backtrail_replayer::fork(
            recording, plan, fork, driver, &live,
        )?)
    }

    /// The runs of a run's conversation that came before it, oldest first.
    pub fn earlier_runs(&self, name: &str, run: &Summary) -> Result<Vec<Arc<Recording>>> {
        let traces = self.earlier_traces(name, run)?.into_iter();
        Ok(traces
            .map(|trace| Arc::new(Recording::of(trace, &self.config.analysis)))
            .collect())
    }

    pub(crate) fn earlier_traces(&self, name: &str, run: &Summary) -> Result<Vec<Trace>> {
        let Some(conversation) = &run.conversation_id else {
            return Err(Error::invalid(
                "this run is not part of a conversation",
                "leave --conversation out, or have the agent set `gen_ai.conversation.id` or `session.id`",
            ));
        };
        let (connection, _) = self.locate(name)?;
        let mut earlier = connection.conversation(conversation)?;
        earlier.retain(|other| {
            let is_original = other.parent.is_none() && other.model_calls > 0;
            is_original && other.service == run.service && other.start_unix_ms < run.start_unix_ms
        });
        earlier.sort_by_key(|other| other.start_unix_ms);

        earlier
            .iter()
            .map(|other| connection.trace(other.trace_id))
            .collect()
    }

    fn journaled_agent_file(&self, run: &Summary) -> Option<PathBuf> {
        let state = self.journals().state(run.trace_id).ok()?;
        let path = state.agent_file().filter(|path| path.exists())?;
        Some(path.to_owned())
    }

    pub fn keep(&self, trial: Trial, place: KeepIn) -> Result<()> {
        let connection = match place {
            KeepIn::DataFolder => self.connect_to_folder()?,
            KeepIn::StoreOf(run) => self.locate(run)?.0,
        };
        connection.ingest(trial.into_trace().into())
    }
}

/// The summary of the run that a replay made.
pub fn summary_of(trace: &Trace) -> Summary {
    Recording::of(trace.clone(), &Settings::default())
        .run
        .summary
}

/// An MCP server that answers with the recorded tool results of the replay at `endpoint_url`.
pub fn stand_in(endpoint_url: &str) -> Result<ToolServer> {
    let client = Client::new(endpoint_url, None);
    let tools = client.get("/tools")?;
    Ok(ToolServer::stand_in(tools, move |name, arguments| {
        let path = format!("/tools/{}", path_segment(name));
        let result = client.send(Method::POST, &path, &arguments);
        result.map_err(|error| error.to_string())
    }))
}

pub fn no_such_step(recording: &Recording, step: usize) -> Error {
    let steps = recording.run.steps.len();
    ReplayError::NoSuchStep { step, steps }.into()
}

impl From<ReplayError> for Error {
    fn from(error: ReplayError) -> Self {
        let hint = match error {
            ReplayError::Harness(error) => return error.into(),
            ReplayError::NotReplayable { ref hint, .. } => return Self::conflict(&error, hint),
            ReplayError::NeedsProgram => {
                let hint = "add it: backtrail replay RUN --sealed -- python agent.py";
                return Self::conflict(error, hint)
                    .with_request_hint("run `backtrail replay RUN --sealed -- COMMAND`");
            }
            ReplayError::AgentFileForOtherFramework => {
                "use --instructions and --model, or add the program after --"
            }
            ReplayError::NoSuchStep { .. } => "`backtrail show RUN` lists the steps",
            ReplayError::BadEdit(_) => {
                "`backtrail show RUN --step N` shows a checkpoint with its messages numbered"
            }
            ReplayError::NoSuchTool { ref known, .. } => {
                return Self::invalid(&error, format!("its tools are: {}", known.join(", ")));
            }
            ReplayError::NoLiveModel(_) => "set it, then try again",
            ReplayError::CannotSeal(_) => {
                "allow user namespaces (in Docker: --security-opt seccomp=unconfined --security-opt systempaths=unconfined), \
                 or add --weak-seal, which answers tools and blocks sockets from inside Python and Node but lets files change"
            }
            ReplayError::Program { .. } => "give the program and its arguments as separate words",
            ReplayError::Manifest(_) => "`backtrail test --help` shows what the folder needs",
            _ => "give --listen another port",
        };
        Self::invalid(error, hint).with_request_hint("choose another step or edit")
    }
}

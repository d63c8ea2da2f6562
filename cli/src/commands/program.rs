//! The flags that say how a user's program is run, which `replay`, `fork` and `test --add` share.

use std::sync::Arc;
use std::time::Duration;

use backtrail_service::replay::{Confinement, Launch, Plan, Streams};
use backtrail_service::suite::Case;
use backtrail_service::{Recording, Volatile, Workspace};
use clap::Args;

use crate::error::Result;
use crate::output::quoted;

#[derive(Args)]
pub(super) struct ProgramOptions {
    /// Run the program with no network and no lasting writes, and answer its tools from the recording
    #[arg(long, requires = "command")]
    sealed: bool,
    /// Where the system cannot seal: answer tools and block sockets from inside Python and Node only
    #[arg(long)]
    pub(super) weak_seal: bool,
    /// Run this tool's real code, inside the seal; can be repeated, and implies --sealed
    #[arg(long = "run-tool", value_name = "NAME")]
    pub(super) tools_to_run: Vec<String>,
    /// Replay the earlier runs of the conversation first, in the same process
    #[arg(long)]
    pub(super) conversation: bool,
    /// For a service: once it listens, run this shell command, and then stop the service
    #[arg(long, value_name = "COMMAND", requires = "command")]
    pub(super) trigger: Option<String>,
    /// Text that may differ: date, id, path or regex:PATTERN
    #[arg(long, value_name = "RULE")]
    pub(super) volatile: Vec<Volatile>,
    /// Forward this route, such as /v1/moderations, to the real provider
    #[arg(long, value_name = "PATH", value_parser = parse_route)]
    pub(super) pass_through: Vec<String>,
    /// The program that made the run
    #[arg(last = true, value_name = "CMD")]
    pub(super) command: Vec<String>,
}

fn parse_route(path: &str) -> std::result::Result<String, &'static str> {
    match path.trim_matches('/') {
        "" => Err("name a route, such as /v1/moderations"),
        path => Ok(format!("/{path}")),
    }
}

impl ProgramOptions {
    /// `None` if the user did not say.
    pub(super) fn confinement(&self) -> Option<Confinement> {
        if self.weak_seal {
            Some(Confinement::WeakSeal)
        } else if self.sealed || !self.tools_to_run.is_empty() {
            Some(Confinement::Seal)
        } else {
            None
        }
    }

    /// `name` is how the user named the recording's run.
    pub(super) fn plan(
        &self,
        workspace: &Workspace,
        name: &str,
        recording: &Arc<Recording>,
    ) -> Result<Plan> {
        let mut plan = Plan {
            volatile: self.volatile.clone(),
            pass_through: self.pass_through.clone(),
            run_tools: self.tools_to_run.clone(),
            ..Plan::default()
        };
        if self.conversation {
            plan.earlier_runs = workspace.earlier_runs(name, &recording.run.summary)?;
        }
        Ok(plan)
    }

    /// As a manifest's entry has them.
    pub(super) fn to_case(&self) -> Case {
        Case {
            command: self.command.clone(),
            weak_seal: self.weak_seal,
            run_tools: self.tools_to_run.clone(),
            trigger: self.trigger.clone(),
            volatile: self
                .volatile
                .iter()
                .map(|rule| rule.name().to_owned())
                .collect(),
            pass_through: self.pass_through.clone(),
            ..Case::default()
        }
    }

    /// The flags that run the program sealed, and otherwise as it ran now.
    pub(super) fn flags_of_seal(&self) -> Vec<String> {
        let seal = if self.weak_seal {
            "--weak-seal"
        } else {
            "--sealed"
        };
        let mut flags = vec![seal.to_owned()];
        flags.extend(
            self.tools_to_run
                .iter()
                .map(|name| format!("--run-tool {}", quoted(name))),
        );
        if self.conversation {
            flags.push("--conversation".to_owned());
        }
        flags.extend(
            self.trigger
                .iter()
                .map(|script| format!("--trigger {}", quoted(script))),
        );
        flags
    }

    /// For one of many forks, which reads no input, prints nothing, and must end. `None` with no program.
    pub(super) fn unattended_launch(&self, confinement: Confinement) -> Option<Launch> {
        const TIMEOUT: Duration = Duration::from_secs(900);
        if self.command.is_empty() {
            return None;
        }
        Some(Launch {
            timeout: Some(TIMEOUT),
            ..self.launch(confinement, Streams::Captured)
        })
    }

    pub(super) fn launch(&self, confinement: Confinement, streams: Streams) -> Launch {
        Launch {
            command: self.command.clone(),
            trigger: self.trigger.clone(),
            confinement,
            streams,
            ..Launch::default()
        }
    }
}

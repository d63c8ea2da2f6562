//! A small agent loop whose runs survive crashes and never repeat an effect.
//!
//! `machine` is the loop: a synchronous state machine that returns effects. `perform` carries them
//! out, writing intent before each and the outcome after to the run's journal. Resuming drives the
//! machine again from the start with the journal's answers. Spans are derived from the journal.
//!
//! ```
//! use backtrail_domain::{Part, Reply};
//! use backtrail_harness_lite::{Agent, Harness, Start};
//! use backtrail_providers::Request;
//!
//! let model = |_: &Request| Ok(Reply { parts: vec![Part::text("Hello.")], ..Reply::default() });
//! let agent = Agent::new("greeter", "Be brief.", "scripted", model);
//! let folder = tempfile::tempdir()?;
//! let finished = Harness::new(folder.path()).run(&agent, Start::new("Say hello."))?;
//! assert_eq!(finished.ending.answer.as_deref(), Some("Hello."));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod agent;
mod agent_file;
mod command;
mod definition;
mod error;
mod export;
mod harness;
mod journal;
mod machine;
mod mcp;
mod model;
mod perform;
#[doc(hidden)]
pub mod rerun;

pub use agent::{Action, Agent, Failure, Invocation, Retries, Tool};
pub use agent_file::AgentFile;
pub use definition::{ContextPolicy, Definition, Effect, ToolDefinition};
pub use error::HarnessError;
pub use export::Destination;
pub use harness::{Decision, Finished, Harness, Resume, Start};
pub use journal::{Durability, Pending, RunState};
pub use machine::Ending;
#[doc(hidden)]
pub use model::http_agent;
pub use model::{HttpModel, Model, ModelFailure, Provider};

//! A small agent loop whose runs survive crashes and never repeat an effect.
//!
//! `machine` is the loop: a synchronous state machine that returns effects. `perform` carries them
//! out, and writes to the run's `journal` the intent before each and the outcome after it. To
//! resume, the machine is driven again from the start with the journal's answers. Spans are derived
//! from the journal, and `export` sends them on.
//!
//! Invariant: users' journals and recordings resume and replay only while the records, the spans,
//! the digests, the prompts and the loop's decisions stay exactly as they are under their `rules`.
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

mod action;
mod agent;
mod agent_file;
mod command;
mod definition;
mod digest;
mod disk;
mod environment;
mod error;
mod export;
mod harness;
mod http;
mod interceptor;
mod journal;
mod key;
mod machine;
mod mcp;
mod model;
mod perform;
#[doc(hidden)]
pub mod rerun;
mod retries;
mod rules;
mod run_folder;
mod secrets;
mod tool;

pub use action::{Action, Failure, Invocation};
pub use agent::Agent;
pub use agent_file::AgentFile;
pub use definition::{ContextPolicy, Definition, Effect, ToolDefinition};
pub use error::HarnessError;
pub use export::Destination;
pub use harness::{Decision, Finished, Harness, Resume, Start};
#[doc(hidden)]
pub use http::http_agent;
pub use journal::{Durability, Pending, RunState};
pub use machine::Ending;
pub use model::{Api, HttpModel, Model, ModelFailure, Provider};
pub use retries::Retries;
#[doc(hidden)]
pub use rules::Rules;
pub use tool::Tool;

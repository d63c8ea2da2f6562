//! The harness through its public interface, with real journals and a scripted model.

mod agent_file;
mod approval;
mod context;
mod doubt;
mod expiry;
mod export;
mod format;
mod hooks;
mod journal;
mod model;
mod policies;
mod rules;
mod sub_agents;
mod support;

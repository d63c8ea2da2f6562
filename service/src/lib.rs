//! The application: each of Backtrail's use cases, written once.
//!
//! A [`Service`] has the store open, and is what pages and API routes call. A [`Workspace`] is a
//! data folder as a command sees it. Its [`Connection`] is a `Service` in this process or, while a
//! server holds the folder, that server's `Service` reached through the JSON API.
//!
//! Invariants: nothing here serves HTTP or prints. Records enter the store only through
//! [`AnalysedStore::ingest`], which redacts them.

// Internal to the `backtrail` binary: not a stable interface.
#![doc(hidden)]

pub mod alerts;
mod analysed_store;
mod analyser;
mod background;
mod backup;
pub mod browse;
mod cancellation;
mod client;
mod clock;
mod config;
mod connection;
pub mod demo;
pub mod describe;
pub mod doctor;
mod error;
pub mod experiment;
mod export;
mod files;
pub mod gateway;
mod import;
pub mod jobs;
mod live_program;
mod markdown;
mod metrics;
mod migrate;
mod node;
mod notes;
mod opening;
mod operator;
mod parquet;
pub mod problems;
pub mod query;
pub mod record;
mod recordings;
pub mod replay;
mod retention;
pub mod run_name;
mod service;
mod shared_settings;
mod sql;
pub mod suite;
pub mod versions;
mod watch;
mod workspace;

pub use analysed_store::{AnalysedStore, Options};
pub use cancellation::Cancellation;
pub use config::{Config, Retention};
pub use connection::Connection;
pub use error::{Error, ErrorKind, Result};
pub use export::{Export, ExportContent, ExportFormat, RenderHtml};
pub use import::ImportProgress;
pub use markdown::to_markdown;
pub use migrate::{Migration, Salts};
pub use notes::Notes;
pub use opening::OpenedRun;
pub use operator::{ConfiguredOperator, LiveForks, Operator};
pub use run_name::server_of;
pub use service::{HeavyWork, RunPage, Service, run_blocking};
pub use workspace::{Announcement, CONFIG_FILE, Findings, Workspace};

// What the pages and commands need of the crates below, so that they depend on this one alone.
pub use backtrail_analysis::{
    Pair, Price, Recording, Retrieval, RunDiff, Settings, Thresholds, Volatile, diff,
};
pub use backtrail_collector::import::FORMATS as IMPORT_FORMATS;
pub use backtrail_collector::import::Report as ImportReport;
pub use backtrail_collector::otlp::span_to_json;
pub use backtrail_collector::{Limits, Redaction, RedactionMode, Sink};
pub use backtrail_providers::is_echo;
pub use backtrail_store::{
    Answer as SqlRows, ClickHouseAddress, CopyProgress, Snippet, SqlLimits, Tables as SqlTables,
    UpgradeProgress,
};
pub use watch::Watch;

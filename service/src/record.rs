//! Records one run of a program that needs no instrumentation, through a gateway of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use backtrail_collector::{Sink, otlp};
use backtrail_domain::{Batch, Span, Summary, TraceId, names};
use backtrail_gateway::{Upstream, Vendor};
use backtrail_harness_lite::rerun::new_run_id;
use parking_lot::Mutex;

use crate::clock::now_ns;
use crate::error::{Error, Result};
use crate::gateway::{Caps, Counters, Forwarder, RunName, new_span};
use crate::live_program;
use crate::replay::ProgramEnd;
use crate::shared_settings::CurrentSettings;
use crate::workspace::Workspace;

/// The store is taken for a moment this often, so that other commands can use it meanwhile.
const SAVE_INTERVAL: Duration = Duration::from_secs(3);
/// For calls that the program left open to notice that it is gone.
const HANG_UP_TIME: Duration = Duration::from_millis(30);

pub struct Recorder {
    workspace: Workspace,
    command: Vec<String>,
    vendors: Vec<Vendor>,
    counters: Counters,
    inbox: Arc<Inbox>,
    forwarder: Arc<Forwarder>,
}

pub struct Recorded {
    pub end: ProgramEnd,
    /// The run, or why it could not be stored.
    pub run: Result<Summary>,
    /// Calls that passed, and that the run lacks.
    pub unrecorded_calls: u64,
}

/// The records that are not stored yet: the gateway's, and any that the program exports.
struct Inbox {
    root: Span,
    records: Mutex<Batch>,
}

impl Workspace {
    /// `caps` win over the configured ones.
    pub fn recorder(&self, command: &[String], name: Option<&str>, caps: Caps) -> Result<Recorder> {
        let upstreams = upstreams_in_environment()?;
        let vendors = upstreams.keys().copied().collect();
        let name = name.map_or_else(|| name_of(command), str::to_owned);
        let inbox = Arc::new(Inbox {
            root: new_span(new_run_id(), name.clone()),
            records: Mutex::default(),
        });
        // A store that cannot be reached must be known before anything is paid for.
        let pages_url = self.connect()?.pages_url().map(str::to_owned);

        let mut config = self.config.gateway.clone();
        config.override_caps(&name, caps);
        let run = RunName {
            id: inbox.root.trace_id,
            parent: Some(inbox.root.id),
        };
        let counters = Counters::default();
        let forwarder = Forwarder::new(
            upstreams,
            &config,
            CurrentSettings::new(self.config.analysis.clone()),
            inbox.clone(),
            counters.clone(),
        );
        Ok(Recorder {
            workspace: self.clone(),
            command: command.to_owned(),
            vendors,
            counters,
            inbox,
            forwarder: Arc::new(forwarder.for_one_run(run, &name, pages_url)),
        })
    }
}

impl Recorder {
    pub fn forwarder(&self) -> Arc<Forwarder> {
        self.forwarder.clone()
    }

    /// Takes the program's own spans into the run.
    pub fn sink(&self) -> Arc<dyn Sink> {
        self.inbox.clone()
    }

    /// `endpoint_url` is where [`Self::forwarder`] and [`Self::sink`] are served.
    pub fn run(&self, endpoint_url: &str) -> Result<Recorded> {
        let mut variables = live_program::exporting_to(endpoint_url);
        for vendor in &self.vendors {
            for name in vendor.url_variables() {
                variables.insert(
                    (*name).to_owned(),
                    format!("{endpoint_url}{}", vendor.base_path()),
                );
            }
        }

        let start_ns = now_ns();
        let end = thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                while ended.recv_timeout(SAVE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    // What fails now is tried again at the end.
                    let _ = self.save();
                }
            });
            live_program::run(&self.command, &variables)
        })?;
        thread::sleep(HANG_UP_TIME);
        self.forwarder.flush();

        let mut root = self.inbox.root.clone().during(start_ns, now_ns());
        // With this the run is listed, even if the program called no model.
        root.attributes
            .push("gen_ai.operation.name", "invoke_workflow");
        if let ProgramEnd::Exited(status) = end {
            root = root.with(names::EXIT_STATUS, status as u64);
        }
        if end.is_failure() {
            root = root.with(names::OUTCOME, "error").failed(end.to_string());
        }
        let id = root.trace_id;
        self.inbox.records.lock().spans.push(root);
        Ok(Recorded {
            end,
            run: self.save_for_good(id),
            unrecorded_calls: self.counters.unrecorded.get(),
        })
    }

    fn save(&self) -> Result<()> {
        let records = std::mem::take(&mut *self.inbox.records.lock());
        if records.is_empty() {
            return Ok(());
        }
        let saved = self
            .workspace
            .connect()
            .and_then(|connection| connection.ingest(records.clone()));
        if saved.is_err() {
            self.inbox.records.lock().extend(records);
        }
        saved
    }

    fn save_for_good(&self, id: TraceId) -> Result<Summary> {
        if let Err(error) = self.save() {
            let file = self.rescue()?;
            let hint = format!(
                "what it lacks is kept; store it with `backtrail import {}`",
                file.display()
            );
            return Err(Error::new(error.kind, error.cause, hint));
        }
        self.workspace.connect()?.summary(&id.to_string())
    }

    fn rescue(&self) -> Result<PathBuf> {
        let mut records = std::mem::take(&mut *self.inbox.records.lock());
        self.workspace.redactor()?.redact(&mut records);
        let mut file = tempfile::Builder::new()
            .prefix("backtrail-run-")
            .suffix(".jsonl")
            .disable_cleanup(true)
            .tempfile()?;
        otlp::encode_json_lines(&records.spans, &records.logs, &mut file)?;
        Ok(file.path().to_owned())
    }
}

impl Sink for Inbox {
    fn accept(&self, mut batch: Batch) -> std::result::Result<(), String> {
        for span in &mut batch.spans {
            span.trace_id = self.root.trace_id;
            if span.parent().is_none() {
                span.parent_id = self.root.id.to_bytes().into();
            }
        }
        for log in &mut batch.logs {
            log.trace_id = self.root.trace_id.to_bytes().into();
        }
        self.records.lock().extend(batch);
        Ok(())
    }
}

fn upstreams_in_environment() -> Result<HashMap<Vendor, Upstream>> {
    let mut upstreams = HashMap::new();
    for vendor in Vendor::ALL {
        let Some(url) = vendor.url_named_in_environment() else {
            continue;
        };
        let upstream = Upstream::new(&url).map_err(|cause| {
            Error::invalid(
                format!("{} is wrong: {cause}", vendor.url_variables()[0]),
                "mend it, or unset it",
            )
        })?;
        upstreams.insert(vendor, upstream);
    }
    if upstreams.is_empty() {
        return Err(Error::invalid(
            "the environment names no provider to forward to",
            "set a key such as OPENAI_API_KEY or, if the program finds its key itself, \
             a base URL such as ANTHROPIC_BASE_URL=https://api.anthropic.com",
        ));
    }
    Ok(upstreams)
}

/// The script's name, if the command is an interpreter with one, and else the program's.
fn name_of(command: &[String]) -> String {
    let mut paths = command.iter().map(Path::new);
    let is_script = |path: &&Path| {
        let extension = path.extension().and_then(|extension| extension.to_str());
        matches!(
            extension,
            Some("py" | "js" | "mjs" | "cjs" | "ts" | "rb" | "sh")
        )
    };
    let path = paths.clone().find(is_script).or(paths.next());
    let stem = path.and_then(Path::file_stem).unwrap_or_default();
    stem.to_string_lossy().into_owned()
}

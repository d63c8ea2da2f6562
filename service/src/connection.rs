//! A command's way to a [`Service`]: in this process, or in a server.
//!
//! Only one process can hold a store. Each method here either calls the service or asks the API
//! route that calls it, and decides nothing itself, so that both ways behave alike.

use std::path::Path;

use backtrail_collector::otlp;
use backtrail_domain::{Batch, Json, LogRecord, Span, Summary, Trace, TraceId};
use backtrail_store::Answer;

use serde_json::json;
use ureq::http::Method;

use crate::client::{Client, JSON, PROTOBUF, path_segment, unreadable_response};
use crate::error::{Error, ErrorKind, Result};
use crate::export::{ExportContent, ExportFormat, RenderHtml};
use crate::files::write_private_file;
use crate::problems::{Problem, ProblemDetail, ProblemFilter, Problems, Triage};
use crate::query::{Paging, RunFilter, serialize as encode};
use crate::service::{RunPage, Service};
use crate::versions::{Comparison, TwoVersions};

// OTLP writes out in full the history that records share in memory, so requests are kept small.
const SPANS_PER_REQUEST: usize = 512;
const LOGS_PER_REQUEST: usize = 4096;

/// Drop it soon: it may hold the store, for which other commands then wait.
pub struct Connection(Target);

enum Target {
    Local(Service),
    Server { client: Client, pages_url: String },
}

impl Connection {
    pub(crate) fn local(service: Service) -> Self {
        Self(Target::Local(service))
    }

    pub(crate) fn to_server(client: Client, pages_url: &str) -> Self {
        let pages_url = pages_url.trim_end_matches('/').to_owned();
        Self(Target::Server { client, pages_url })
    }

    pub(crate) fn local_service(&self) -> Option<&Service> {
        match &self.0 {
            Target::Local(service) => Some(service),
            Target::Server { .. } => None,
        }
    }

    /// Where the pages are, when a server has the store.
    pub(crate) fn pages_url(&self) -> Option<&str> {
        match &self.0 {
            Target::Local(_) => None,
            Target::Server { pages_url, .. } => Some(pages_url),
        }
    }

    pub(crate) fn page_url(&self, id: TraceId) -> Option<String> {
        Some(format!("{}/runs/{id}", self.pages_url()?))
    }

    pub fn list(&self, filter: &RunFilter, paging: &Paging) -> Result<RunPage> {
        match &self.0 {
            Target::Local(service) => Ok(service.list(&paging.to_query(filter)?)?.into()),
            Target::Server { client, .. } => {
                let path = format!("/api/runs?{}&{}", encode(paging), encode(filter));
                client.get(&path)
            }
        }
    }

    /// All the runs of a conversation.
    pub(crate) fn conversation(&self, id: &str) -> Result<Vec<Summary>> {
        let filter = RunFilter {
            conversation: Some(id.to_owned()),
            ..RunFilter::default()
        };
        let mut paging = Paging::default();
        let mut runs = Vec::new();
        loop {
            let page = self.list(&filter, &paging)?;
            runs.extend(page.runs);
            if page.next.is_none() {
                return Ok(runs);
            }
            paging.cursor = page.next;
        }
    }

    pub fn summary(&self, name: &str) -> Result<Summary> {
        match &self.0 {
            Target::Local(service) => service.summary(name),
            Target::Server { client, .. } => client.get(&run_path(name)),
        }
    }

    pub(crate) fn trace(&self, id: TraceId) -> Result<Trace> {
        let client = match &self.0 {
            Target::Local(service) => return service.trace(id),
            Target::Server { client, .. } => client,
        };

        match client.get_bytes(&format!("/api/runs/{id}/records")) {
            Ok(packed) => backtrail_store::unpack(id, &packed).map_err(unreadable_response),
            // A server of the first release lacks that route.
            Err(error) if error.kind == ErrorKind::NotFound => trace_from_export(client, id),
            Err(error) => Err(error),
        }
    }

    /// The result does not need the connection, and so need not keep others from the store.
    pub fn export(
        &self,
        name: &str,
        format: ExportFormat,
        html: RenderHtml,
    ) -> Result<ExportContent> {
        match (&self.0, format) {
            (Target::Local(service), _) => Ok(service.export(name, format, html)?.content),
            (Target::Server { .. }, ExportFormat::Otlp) => Ok(ExportContent::Records(
                self.trace(self.summary(name)?.trace_id)?,
            )),
            (Target::Server { client, .. }, _) => {
                let path = format!("{}/export?format={format}", run_path(name));
                Ok(ExportContent::Document(client.get_bytes(&path)?))
            }
        }
    }

    pub fn sql(&self, sql: &str, filter: &RunFilter) -> Result<Answer> {
        match &self.0 {
            Target::Local(service) => service.sql(sql, filter.to_query()?),
            Target::Server { client, .. } => {
                let path = format!("/api/sql?{}", encode(filter));
                client.send(Method::POST, &path, &json!({"sql": sql}))
            }
        }
    }

    pub fn problems(&self, filter: &RunFilter, wanted: &ProblemFilter) -> Result<Problems> {
        match &self.0 {
            Target::Local(service) => service.problems(&filter.to_query()?, wanted),
            Target::Server { client, .. } => client.get(&format!(
                "/api/problems?{}&{}",
                encode(filter),
                encode(wanted)
            )),
        }
    }

    pub fn problem(&self, name: &str, filter: &RunFilter) -> Result<ProblemDetail> {
        match &self.0 {
            Target::Local(service) => service.problem(name, &filter.to_query()?),
            Target::Server { client, .. } => client.get(&format!(
                "/api/problems/{}?{}",
                path_segment(name),
                encode(filter)
            )),
        }
    }

    pub fn triage(&self, name: &str, triage: Triage) -> Result<Problem> {
        match &self.0 {
            Target::Local(service) => service.triage(name, triage),
            Target::Server { client, .. } => {
                let path = format!("/api/problems/{}/status", path_segment(name));
                client.send(Method::PUT, &path, &json!({"status": triage}))
            }
        }
    }

    pub fn compare_versions(
        &self,
        versions: &TwoVersions,
        filter: &RunFilter,
    ) -> Result<Comparison> {
        match &self.0 {
            Target::Local(service) => service.compare_versions(versions, &filter.to_query()?),
            Target::Server { client, .. } => client.get(&format!(
                "/api/versions/compare?{}&{}",
                encode(versions),
                encode(filter)
            )),
        }
    }

    pub fn set_pinned(&self, name: &str, pinned: bool) -> Result<TraceId> {
        match &self.0 {
            Target::Local(service) => service.set_pinned(name, pinned),
            Target::Server { client, .. } => {
                let path = format!("{}/pin", run_path(name));
                let mut pin: Json = client.send(Method::PUT, &path, &json!({"pinned": pinned}))?;
                let id = pin.get_mut("trace_id").map(Json::take).unwrap_or_default();
                serde_json::from_value(id).map_err(unreadable_response)
            }
        }
    }

    pub fn delete(&self, id: TraceId) -> Result<()> {
        match &self.0 {
            Target::Local(service) => {
                service.delete(&id.to_string())?;
            }
            Target::Server { client, .. } => {
                client.request(Method::DELETE, &format!("/api/runs/{id}"))?;
            }
        }
        Ok(())
    }

    /// Takes deleted runs' text off the disk. A server does that by itself, in the background.
    pub fn finish_deleting(&self) -> Result<()> {
        let Target::Local(service) = &self.0 else {
            return Ok(());
        };
        service.runs.compact().map_err(|error| {
            let cause = format!("the run is deleted, but its text is still on disk: {error}");
            Error::new(
                ErrorKind::Unavailable,
                cause,
                "a server removes it once there is room for a copy of the store",
            )
        })
    }

    /// Stores records. Whoever holds the store redacts them.
    pub(crate) fn ingest(&self, batch: Batch) -> Result<()> {
        match &self.0 {
            Target::Local(service) => {
                service.runs.ingest(batch)?;
            }
            Target::Server { client, .. } => {
                for spans in batch.spans.chunks(SPANS_PER_REQUEST) {
                    send_records(client, "/v1/traces", spans, &[])?;
                }
                for logs in batch.logs.chunks(LOGS_PER_REQUEST) {
                    send_records(client, "/v1/logs", &[], logs)?;
                }
            }
        }
        Ok(())
    }

    /// Stores the spans of an OTLP request in protobuf, as the harness exports them.
    pub(crate) fn ingest_protobuf(&self, request: &[u8]) -> Result<()> {
        match &self.0 {
            Target::Local(service) => service.runs.ingest_protobuf(request),
            Target::Server { client, .. } => client.send_otlp("/v1/traces", PROTOBUF, request),
        }
    }

    /// Writes a consistent copy of the database to a new file. With a `scope`, it may lack the runs
    /// that do not pass it.
    pub(crate) fn copy_store(&self, scope: Option<&RunFilter>, path: &Path) -> Result<()> {
        match &self.0 {
            Target::Local(service) => Ok(service.runs.settled().back_up(path)?),
            Target::Server { client, .. } => {
                let route = match scope {
                    Some(filter) => format!("/api/backup?partial=true&{}", encode(filter)),
                    None => "/api/backup".to_owned(),
                };
                write_private_file(path, client.request(Method::GET, &route)?)
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Target::Local(service) = &self.0 {
            // What was stored is in the database's log already, so a failure here loses nothing.
            let _ = service.close();
        }
    }
}

fn trace_from_export(client: &Client, id: TraceId) -> Result<Trace> {
    let lines = client.get_bytes(&format!("/api/runs/{id}/export"))?;
    let mut batch = Batch::default();
    for line in lines.split(|byte| *byte == b'\n') {
        batch.extend(otlp::decode_json(line).map_err(unreadable_response)?.batch);
    }
    Ok(batch.into_traces().pop().unwrap_or(Trace::new(id)))
}

fn send_records(client: &Client, path: &str, spans: &[Span], logs: &[LogRecord]) -> Result<()> {
    let mut lines = Vec::new();
    otlp::encode_json_lines(spans, logs, &mut lines)?;
    for request in lines.split(|byte| *byte == b'\n') {
        if !request.is_empty() {
            client.send_otlp(path, JSON, request)?;
        }
    }
    Ok(())
}

fn run_path(name: &str) -> String {
    format!("/api/runs/{}", path_segment(name))
}

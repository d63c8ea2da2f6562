//! Builders and short queries. Tests name their traces, and ids are derived from the names.

use std::sync::Arc;

use backtrail_domain::{Note, Origin, RunQuery, Span, SpanId, Summary, Trace, TraceId};
use backtrail_store::{Analysed, DuckStore, Post, Store};

use crate::clickhouse::Database;

/// The analyser that saves the tests' runs.
pub(crate) const ANALYSER: &str = "one";

/// Runs the check on an empty store of each kind.
pub(crate) fn each_back_end(check: impl Fn(&dyn Store)) {
    check(&DuckStore::in_memory().unwrap());

    // The quote shows that paths are escaped in SQL.
    let folder = tempfile::tempdir().unwrap();
    check(&DuckStore::open(&folder.path().join("it's.duckdb")).unwrap());

    check(&Database::new().node());
}

pub(crate) fn id(name: &str) -> TraceId {
    TraceId::derive(&[name])
}

pub(crate) fn span(trace_name: &str, number: usize) -> Span {
    let origin = Arc::new(Origin::new("shop", "test"));
    let span_id = SpanId::derive(&[&number.to_string()]);
    Span::new(origin, id(trace_name), span_id, "work")
}

pub(crate) fn trace(name: &str, spans: Vec<Span>) -> Trace {
    Trace {
        spans,
        ..Trace::new(id(name))
    }
}

pub(crate) fn note(text: &str) -> Note {
    let mut note = Note::default();
    note.text = text.to_owned();
    note
}

/// The summary of an agent's run of one span.
pub(crate) fn summary(name: &str) -> Summary {
    let mut summary = Summary::new(id(name));
    summary.is_agent_run = true;
    summary.name = name.to_owned();
    summary.span_count = 1;
    summary
}

pub(crate) fn analysed(summary: Summary, version: u64) -> Analysed {
    Analysed {
        summary,
        version,
        revision: None,
        review_at_ns: None,
        outline: None,
        weight_bytes: 0,
    }
}

/// Returns how many of the records were new.
pub(crate) fn append(store: &dyn Store, trace: Trace) -> usize {
    store.append(vec![trace]).unwrap()
}

pub(crate) fn add_run(store: &dyn Store, name: &str) {
    add_run_with_content(store, name, "");
}

pub(crate) fn add_run_with_content(store: &dyn Store, name: &str, content: &str) {
    store_run(store, name, content, summary(name));
}

pub(crate) fn add_run_with_summary(store: &dyn Store, name: &str, edit: impl FnOnce(&mut Summary)) {
    let mut summary = summary(name);
    edit(&mut summary);
    store_run(store, name, "", summary);
}

pub(crate) fn store_run(store: &dyn Store, name: &str, content: &str, summary: Summary) {
    let span = span(name, 0).with("content", content).with("tries", 3);
    append(store, trace(name, vec![span]));

    let version = store.version();
    let run = analysed(summary, version);
    store.save(&[run], ANALYSER, version).unwrap();
}

/// The names of the runs that a query for the newest gives, once it has been edited.
pub(crate) fn list(store: &dyn Store, edit: impl FnOnce(&mut RunQuery)) -> Vec<String> {
    let mut query = RunQuery::newest(100);
    edit(&mut query);
    let page = store.runs(&query).unwrap();
    page.runs.into_iter().map(|run| run.name).collect()
}

pub(crate) fn list_all(store: &dyn Store) -> Vec<String> {
    list(store, |_| {})
}

pub(crate) fn search(store: &dyn Store, text: &str) -> Vec<String> {
    list(store, |query| query.text = Some(text.to_owned()))
}

pub(crate) fn count_outdated(store: &dyn Store, analyser: &str) -> usize {
    store.outdated(analyser, 0, 9).unwrap().len()
}

pub(crate) fn post(trace_name: &str, name: &str) -> Post {
    Post {
        about: id(trace_name),
        name: name.to_owned(),
        body: format!("body of {name}"),
    }
}

//! What a DuckDB file keeps across restarts, and what it takes on disk.

use std::fs;

use backtrail_domain::{Span, Value};
use backtrail_store::{DuckStore, Read, StoreError, Write};
use fastrand::Rng;

use crate::random::random_trace;
use crate::support::{
    ANALYSER, add_run, add_run_with_content, analysed, append, count_outdated, id, search, span,
    summary, trace,
};

const MIB: u64 = 1 << 20;

/// Bytes that do not compress.
fn noise(length: u64) -> Value {
    let mut bytes = vec![0; length as usize];
    Rng::with_seed(1).fill(&mut bytes);
    Value::Bytes(bytes)
}

#[test]
fn runs_of_another_analyser_are_outdated_after_any_restart() {
    let folder = tempfile::tempdir().unwrap();
    let open = || DuckStore::open(&folder.path().join("store")).unwrap();

    let store = open();
    for name in ["a", "b", "c"] {
        add_run(&store, name);
    }
    assert_eq!(count_outdated(&store, ANALYSER), 0);
    assert_eq!(count_outdated(&store, "another"), 3);
    store.close().unwrap();

    let store = open();
    store
        .save(&[analysed(summary("a"), 1)], "another", 1)
        .unwrap();
    assert_eq!(count_outdated(&store, ANALYSER), 1);
    assert_eq!(count_outdated(&store, "another"), 2);
    store.close().unwrap();

    let store = open();
    assert_eq!(count_outdated(&store, ANALYSER), 1);
    assert_eq!(count_outdated(&store, "another"), 2);
    store.close().unwrap();
}

#[test]
fn a_reopened_file_still_knows_its_records_and_compaction_frees_space() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store");
    let kept = random_trace("kept", 1);
    let mut beginning = kept.clone();
    beginning.spans.truncate(3);
    let big = trace("big", vec![span("big", 0).with("noise", noise(4 * MIB))]);

    let store = DuckStore::open(&file).unwrap();
    store.append(vec![beginning, big]).unwrap();
    store.close().unwrap();

    let store = DuckStore::open(&file).unwrap();
    assert_eq!(append(&store, kept.clone()), 9);
    assert!(store.size_bytes() > 4 * MIB);

    let expired = store.expired(0, 2 * MIB).unwrap();
    store.delete(&expired).unwrap();
    store.compact().unwrap();
    assert!(store.size_bytes() < 2 * MIB);
    assert_eq!(store.trace(kept.id).unwrap(), Some(kept));
}

#[test]
fn more_images_than_fit_in_memory_are_stored_searched_and_copied() {
    let folder = tempfile::tempdir().unwrap();
    let store = DuckStore::open(&folder.path().join("store")).unwrap();
    let image = noise(16 * MIB);
    let image_span = |name: &str| -> Span { span(name, 1).with("image", image.clone()) };

    for number in 0..10 {
        let name = number.to_string();
        append(&store, trace(&name, vec![image_span(&name)]));
        add_run_with_content(&store, &name, &format!("picture number {name}"));
    }
    assert_eq!(search(&store, "picture number 7"), ["7"]);

    store.compact().unwrap();
    let stored = store.trace(id("3")).unwrap().unwrap();
    // On a failure, `assert_eq!` would print both images.
    assert!(stored.spans[0] == image_span("3"));
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store.duckdb");
    DuckStore::open(&file).unwrap().close().unwrap();
    let connection = duckdb::Connection::open(&file).unwrap();
    connection
        .execute_batch("UPDATE format SET version = 99")
        .unwrap();
    drop(connection);
    let bytes_before = fs::read(&file).unwrap();

    let result = DuckStore::open(&file);
    assert!(matches!(result, Err(StoreError::Newer { found: 99, .. })));
    assert!(fs::read(&file).unwrap() == bytes_before);
}

#[cfg(unix)]
#[test]
fn a_link_to_a_missing_volume_is_not_replaced_by_an_empty_store() {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("store.duckdb");
    std::os::unix::fs::symlink(folder.path().join("volume/store.duckdb"), &link).unwrap();

    assert!(DuckStore::open(&link).is_err());
    assert!(link.is_symlink());
}

//! Copying between back ends.

use backtrail_store::{
    Channel, DuckStore, NoteSubject, Read, Shelf, Store, StoreError, Write, copy_store,
};

use crate::clickhouse::Database;
use crate::random::random_trace;
use crate::support::{ANALYSER, add_run, append, id, list_all, note, post, span, trace};

fn fill(store: &dyn Store) {
    for (seed, name) in (0..).zip(["a", "b", "c"]) {
        append(store, random_trace(name, seed));
        add_run(store, name);
    }
    store.pin(id("a"), true).unwrap();
    store
        .annotate(id("b"), &NoteSubject::Run, &note("look"))
        .unwrap();
    store
        .set_entry(Shelf::Problems, "p", Some("muted"))
        .unwrap();
    store.enqueue(Channel::Alert, &[post("c", "new")]).unwrap();
}

fn check_equal(original: &dyn Store, copy: &dyn Store) {
    assert_eq!(list_all(copy), list_all(original));
    for id in ["a", "b", "c"].map(id) {
        assert_eq!(copy.trace(id).unwrap(), original.trace(id).unwrap());
        assert_eq!(copy.notes(id).unwrap(), original.notes(id).unwrap());
        assert_eq!(copy.is_pinned(id).unwrap(), original.is_pinned(id).unwrap());
    }
    assert_eq!(copy.entries(Shelf::Problems).unwrap()["p"], "muted");
    assert_eq!(copy.outbox(Channel::Alert, 9).unwrap(), [post("c", "new")]);
}

#[test]
fn a_copy_that_broke_off_is_finished_and_its_backup_is_the_original() {
    let original = DuckStore::in_memory().unwrap();
    fill(&original);
    let database = Database::new();
    let copy = database.node();
    append(&copy, original.trace(id("a")).unwrap().unwrap());

    let copied = copy_store(&original, &copy, ANALYSER, &|_| {}).unwrap();
    assert_eq!((copied.verified_traces, copied.found_traces), (3, 1));
    check_equal(&original, &copy);
    assert_eq!(copy.changes(0).unwrap(), [], "nothing is left to analyse");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("backup");
    copy.back_up(&file).unwrap();
    check_equal(&original, &DuckStore::open(&file).unwrap());
}

#[test]
fn a_copy_that_reads_back_otherwise_fails() {
    let original = DuckStore::in_memory().unwrap();
    add_run(&original, "a");
    let database = Database::new();
    let copy = database.node();
    copy.append(vec![trace(
        "a",
        vec![span("a", 0).with("content", "other")],
    )])
    .unwrap();

    let copied = copy_store(&original, &copy, ANALYSER, &|_| {});
    assert!(matches!(copied, Err(StoreError::BadCopy(bad)) if bad == id("a")));
}

#[test]
fn a_second_copy_counts_what_has_come_to_differ() {
    let original = DuckStore::in_memory().unwrap();
    fill(&original);
    let database = Database::new();
    let copy = database.node();
    let differences = || {
        let copied = copy_store(&original, &copy, ANALYSER, &|_| {}).unwrap();
        (
            copied.runs_with_other_labels,
            copied.other_decisions,
            copied.extra_traces,
        )
    };
    assert_eq!(differences(), (0, 0, 0));

    original.pin(id("a"), false).unwrap();
    original
        .annotate(id("b"), &NoteSubject::Run, &note("changed"))
        .unwrap();
    original.set_entry(Shelf::Problems, "p", None).unwrap();
    original.delete(&[id("c")]).unwrap();

    assert_eq!(differences(), (2, 1, 1));
}

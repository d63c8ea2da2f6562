//! Deleting traces, and what protects them from it.

use std::sync::Barrier;
use std::thread;

use backtrail_domain::Summary;
use backtrail_store::{DuckStore, NoteSubject, Store, StoreError};

use crate::clickhouse::Database;
use crate::compaction::noise;
use crate::support::{
    ANALYSER, add_run, add_run_with_content, analysed, append, each_back_end, id, list_all, note,
    search, span, trace,
};

#[test]
fn deletion_spares_pins_and_what_other_runs_share() {
    let prompt = "the same long system prompt, ".repeat(20);
    each_back_end(|store| {
        for name in ["old", "pinned", "new"] {
            add_run_with_content(store, name, &prompt);
        }
        store.pin(id("pinned"), true).unwrap();
        store
            .annotate(id("pinned"), &NoteSubject::Run, &note("keep"))
            .unwrap();

        let expired = store.expired(store.version(), u64::MAX).unwrap();
        assert_eq!(expired, [id("old")]);
        store.delete(&expired).unwrap();
        store.compact().unwrap();

        assert_eq!(store.trace(id("old")).unwrap(), None);
        let notes = store.notes(id("pinned")).unwrap();
        assert_eq!(notes, [(NoteSubject::Run, note("keep"))]);
        assert_eq!(search(store, &prompt), ["new", "pinned"]);

        let sent_again = trace("old", vec![span("old", 0)]);
        assert_eq!(append(store, sent_again), 1);
    });
}

#[test]
fn a_store_that_is_too_large_loses_its_oldest_unpinned_traces() {
    let database = Database::new();
    let folder = tempfile::tempdir().unwrap();
    let on_disk = DuckStore::open(&folder.path().join("store")).unwrap();
    for store in [&on_disk as &dyn Store, &database.node()] {
        for number in 0..10 {
            add_run_with_content(store, &number.to_string(), &noise(number, 20_000));
        }
        store.pin(id("0"), true).unwrap();

        assert_eq!(store.expired(0, store.size_bytes() * 2).unwrap(), []);
        let expired = store.expired(0, store.size_bytes() * 2 / 3).unwrap();
        assert!((3..=6).contains(&expired.len()), "{}", expired.len());
        assert_eq!(expired[..3], ["1", "2", "3"].map(id));
    }
}

/// This is why retention must not use `delete`: a pin made since `expired` would be lost.
#[test]
fn plain_deletion_removes_a_trace_that_was_pinned_after_it_expired() {
    each_back_end(|store| {
        add_run(store, "a");
        let expired = store.expired(u64::MAX, u64::MAX).unwrap();
        store.pin(id("a"), true).unwrap();

        store.delete(&expired).unwrap();
        assert_eq!(store.trace(id("a")).unwrap(), None);
        assert!(!store.is_pinned(id("a")).unwrap());
    });
}

#[test]
fn a_pin_made_after_a_trace_expired_still_saves_it() {
    each_back_end(|store| {
        for name in ["a", "b", "c"] {
            add_run(store, name);
        }
        let expired = store.expired(u64::MAX, u64::MAX).unwrap();
        assert_eq!(expired, [id("a"), id("b"), id("c")]);

        store.pin(id("b"), true).unwrap();
        assert_eq!(store.delete_unpinned(&expired).unwrap(), [id("a"), id("c")]);
        assert_eq!(list_all(store), ["b"]);
        assert_eq!(store.trace(id("a")).unwrap(), None);
        assert!(store.trace(id("b")).unwrap().is_some());

        store.pin(id("b"), false).unwrap();
        let with_gone_and_repeated = [id("a"), id("b"), id("b")];
        assert_eq!(
            store.delete_unpinned(&with_gone_and_repeated).unwrap(),
            [id("b")]
        );
        assert_eq!(store.delete_unpinned(&[]).unwrap(), []);
    });
}

#[test]
fn a_trace_that_is_not_stored_takes_no_pin_or_note() {
    each_back_end(|store| {
        add_run(store, "deleted");
        store.delete(&[id("deleted")]).unwrap();
        for absent in [id("deleted"), id("unknown")] {
            for outcome in [
                store.pin(absent, true),
                store.pin(absent, false),
                store.annotate(absent, &NoteSubject::Run, &note("lost")),
            ] {
                assert!(matches!(outcome, Err(StoreError::NoSuchTrace(id)) if id == absent));
            }
            assert!(!store.is_pinned(absent).unwrap());
            assert_eq!(store.notes(absent).unwrap(), []);
        }
    });
}

#[test]
fn a_pin_that_races_a_deletion_either_saves_the_trace_or_fails() {
    each_back_end(|store| {
        for round in 0..10 {
            let name = round.to_string();
            let id = id(&name);
            add_run(store, &name);
            let (pinned, deleted) = race(
                || store.pin(id, true),
                || store.delete_unpinned(&[id]).unwrap(),
            );
            match pinned {
                Ok(()) => assert_eq!(deleted, []),
                Err(StoreError::NoSuchTrace(_)) => assert_eq!(deleted, [id]),
                Err(error) => panic!("{error}"),
            }
            assert_eq!(store.trace(id).unwrap().is_some(), deleted.is_empty());
            assert_eq!(store.is_pinned(id).unwrap(), deleted.is_empty());
        }
    });
}

#[test]
fn a_save_that_races_a_deletion_leaves_no_summary() {
    each_back_end(|store| {
        for round in 0..10 {
            let name = round.to_string();
            let id = id(&name);
            add_run(store, &name);
            let mut summary = Summary::new(id);
            // A large summary is slow to compress, which gives the deletion time to come between.
            summary.name = "long ".repeat(50_000);
            let run = analysed(summary, store.version());
            race(
                || store.delete(&[id]).unwrap(),
                || store.save(&[run], ANALYSER, store.version()).unwrap(),
            );
            assert!(store.run(id).unwrap().is_none());
        }
    });
}

/// Runs both at once.
pub(crate) fn race<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    let start = Barrier::new(2);
    thread::scope(|scope| {
        let first = scope.spawn(|| {
            start.wait();
            first()
        });
        start.wait();
        let second = second();
        (first.join().unwrap(), second)
    })
}

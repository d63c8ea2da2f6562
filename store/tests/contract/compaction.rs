//! What traces share, and what deletion and compaction leave of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use backtrail_domain::Trace;
use backtrail_store::{DuckStore, NoteSubject, Read, Store, Write, unpack};
use fastrand::Rng;

use crate::support::{
    ANALYSER, add_run_with_content, analysed, append, id, list, note, search, span, summary, trace,
};

/// A text that compresses little, and that is one piece when it is a string in JSON.
pub(crate) fn noise(seed: u64, length: usize) -> String {
    let mut rng = Rng::with_seed(seed);
    (0..length)
        .map(|index| {
            if index % 9 == 0 {
                ' '
            } else {
                rng.alphanumeric()
            }
        })
        .collect()
}

pub(crate) fn messages(texts: &[&str]) -> String {
    serde_json::json!(texts).to_string()
}

fn is_on_disk(closed_store: &Path, text: &str) -> bool {
    is_in(&fs::read(closed_store).unwrap(), text)
}

/// Whether the text is anywhere, as it is or in any zstd frame.
pub(crate) fn is_in(bytes: &[u8], text: &str) -> bool {
    const FRAME_START: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();

    let mut frames = memchr::memmem::find_iter(bytes, &FRAME_START).filter_map(|start| {
        let length = zstd::zstd_safe::find_frame_compressed_size(&bytes[start..]).ok()?;
        zstd::decode_all(&bytes[start..start + length]).ok()
    });
    holds(bytes) || frames.any(|frame| holds(&frame))
}

#[test]
fn a_text_that_many_traces_have_is_stored_once() {
    let folder = tempfile::tempdir().unwrap();
    let store = DuckStore::open(&folder.path().join("store")).unwrap();
    let prompt = noise(1, 200_000);
    for number in 0..20 {
        let name = number.to_string();
        append(
            &store,
            trace(
                &name,
                vec![span(&name, 0).with("said", messages(&[&prompt, &name]))],
            ),
        );
    }
    store.close().unwrap();

    assert!(store.size_bytes() < 1_000_000, "{}", store.size_bytes());
}

#[test]
fn a_deleted_traces_own_text_leaves_the_file_and_backups_and_shared_text_stays() {
    let folder = tempfile::tempdir().unwrap();
    let [file, backup] = ["store", "backup"].map(|name| folder.path().join(name));
    let [own, shared] = [1, 2].map(|seed| noise(seed, 300));

    let store = DuckStore::open(&file).unwrap();
    add_run_with_content(&store, "deleted", &messages(&[&shared, &own]));
    add_run_with_content(&store, "kept", &messages(&[&shared]));
    store
        .annotate(id("deleted"), &NoteSubject::Run, &note("a private remark"))
        .unwrap();
    store.delete(&[id("deleted")]).unwrap();
    assert!(search(&store, &own).is_empty());
    store.close().unwrap();
    assert!(is_on_disk(&file, &own), "or the test could not see it stay");

    let store = DuckStore::open(&file).unwrap();
    assert!(store.has_deleted().unwrap());
    store.back_up(&backup).unwrap();
    store.compact().unwrap();
    assert!(!store.has_deleted().unwrap());
    assert_eq!(search(&store, &shared), ["kept"]);
    store.close().unwrap();

    for file in [file, backup] {
        assert!(!is_on_disk(&file, &own));
        assert!(!is_on_disk(&file, "a private remark"));
        assert!(is_on_disk(&file, &shared));
    }
}

#[test]
fn a_copy_that_a_killed_compaction_left_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let left_over = folder.path().join("store.compact");
    fs::write(&left_over, "half a copy").unwrap();

    DuckStore::open(&folder.path().join("store")).unwrap();
    assert!(!left_over.exists());
}

#[test]
fn a_finished_copy_takes_the_stores_place_after_a_kill_and_the_old_log_goes() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let store = DuckStore::open(&path("store")).unwrap();
    add_run_with_content(&store, "in the log", "");
    fs::copy(path("store.wal"), path("old log")).unwrap();
    add_run_with_content(&store, "later", "");
    store.back_up(&path("store.ready")).unwrap();
    store.close().unwrap();
    fs::rename(path("old log"), path("store.wal")).unwrap();

    let store = DuckStore::open(&path("store")).unwrap();
    assert_eq!(list(&store, |_| {}), ["later", "in the log"]);
    assert!(!path("store.ready").exists());
}

/// Grows, deletes and sends again a few traces that draw on the same texts, and keeps what each
/// should now hold.
pub(crate) fn change_at_random(
    store: &dyn Store,
    rng: &mut Rng,
    expected: &mut BTreeMap<String, Trace>,
) {
    let name = rng.usize(..8).to_string();
    if rng.usize(..4) == 0 {
        store.delete(&[id(&name)]).unwrap();
        expected.remove(&name);
        return;
    }

    let whole = expected
        .entry(name.clone())
        .or_insert_with(|| trace(&name, Vec::new()));
    let texts = [noise(rng.u64(..12), 100), noise(rng.u64(..12), 100)];
    let new_span = span(&name, whole.spans.len()).with("said", messages(&[&texts[0], &texts[1]]));
    whole.spans.push(new_span);
    assert_eq!(append(store, whole.clone()), 1);

    let mut summary = summary(&name);
    summary.span_count = whole.spans.len();
    store
        .save(
            &[analysed(summary, store.version())],
            ANALYSER,
            store.version(),
        )
        .unwrap();
    store
        .annotate(
            id(&name),
            &NoteSubject::Run,
            &note(&whole.spans.len().to_string()),
        )
        .unwrap();
}

pub(crate) fn check_holds_exactly(store: &dyn Store, expected: &BTreeMap<String, Trace>) {
    let mut listed = list(store, |_| {});
    listed.sort();
    assert_eq!(listed, expected.keys().cloned().collect::<Vec<_>>());

    for (name, trace) in expected {
        assert_eq!(
            store.trace(trace.id).unwrap().as_ref(),
            Some(trace),
            "{name}"
        );
        assert_eq!(
            &unpack(trace.id, &store.packed(trace.id).unwrap().unwrap()).unwrap(),
            trace
        );
        assert_eq!(
            store.run(trace.id).unwrap().unwrap().span_count,
            trace.spans.len()
        );
        assert_eq!(
            store.notes(trace.id).unwrap()[0].1.text,
            trace.spans.len().to_string()
        );
    }
}

#[test]
fn compaction_loses_no_change_that_is_made_meanwhile() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store");
    let mut rng = Rng::with_seed(1);
    let mut expected = BTreeMap::new();

    for _ in 0..3 {
        let store = DuckStore::open(&file).unwrap();
        check_holds_exactly(&store, &expected);

        let is_compacted = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                let compacted = store.compact().and_then(|()| store.compact());
                is_compacted.store(true, Ordering::SeqCst);
                compacted.unwrap();
            });
            while !is_compacted.load(Ordering::SeqCst) {
                change_at_random(&store, &mut rng, &mut expected);
            }
        });
        check_holds_exactly(&store, &expected);
        store.close().unwrap();
    }
}

#[test]
fn traces_are_found_whether_or_not_their_places_were_filed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store");
    let batch = |span_number| {
        let names = (0..3000).map(|number| number.to_string());
        names
            .map(|name| trace(&name, vec![span(&name, span_number)]))
            .collect()
    };

    let store = DuckStore::open(&file).unwrap();
    for span_number in 0..3 {
        assert_eq!(store.append(batch(span_number)).unwrap(), 3000);
    }
    store.close().unwrap();

    let store = DuckStore::open(&file).unwrap();
    assert_eq!(store.changes(0).unwrap().len(), 3000);
    assert_eq!(store.append(batch(1)).unwrap(), 0);
    let spans = store.trace(id("2999")).unwrap().unwrap().spans;
    assert_eq!(spans, [0, 1, 2].map(|number| span("2999", number)));
}

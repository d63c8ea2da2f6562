//! Several nodes on one ClickHouse database.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_domain::{LogRecord, Trace, TraceId};
use backtrail_store::{
    Analysed, Channel, ClickHouseStore, NoteSubject, Peers, Read, Share, StoreError, Tail, Write,
    unpack,
};
use fastrand::Rng;

use crate::clickhouse::Database;
use crate::compaction::{change_at_random, check_holds_exactly, is_in, messages, noise};
use crate::random::random_trace;
use crate::retention::race;
use crate::support::{
    ANALYSER, add_run, add_run_with_content, analysed, append, id, list_all, note, post, search,
    span, summary, trace,
};

fn two_nodes() -> (Database, ClickHouseStore, ClickHouseStore) {
    let database = Database::new();
    let (first, second) = race(|| database.node(), || database.node());
    (database, first, second)
}

fn add_span(node: &ClickHouseStore, name: &str, number: usize) -> usize {
    append(node, trace(name, vec![span(name, number)]))
}

/// A summary of the trace as the node reads it now.
fn analyse(node: &ClickHouseStore, name: &str) -> Analysed {
    let mut tail = Tail::new(id(name));
    let mut summary = summary(name);
    summary.span_count = node.follow(&mut [&mut tail]).unwrap()[0].spans.len();
    Analysed {
        revision: Some(tail.revision()),
        ..analysed(summary, tail.version())
    }
}

fn stale(node: &ClickHouseStore, share: Share) -> BTreeSet<TraceId> {
    node.stale(share)
        .unwrap()
        .iter()
        .map(|change| change.trace_id)
        .collect()
}

/// Nodes learn of each other at their next beat.
fn eventually(is_so: impl Fn() -> bool) {
    let started_at = Instant::now();
    while !is_so() {
        assert!(started_at.elapsed() < Duration::from_secs(60));
        thread::sleep(Duration::from_millis(100));
    }
}

fn is_stored(database: &Database, text: &str) -> bool {
    ["blocks", "runs", "labels", "outbox"].iter().any(|table| {
        is_in(
            &database.sql(&format!("SELECT * FROM {{db}}.{table} FORMAT RowBinary")),
            text,
        )
    })
}

#[test]
fn records_sent_to_both_nodes_in_turn_or_at_once_are_read_once() {
    let (_database, first, second) = two_nodes();
    for seed in 0..6 {
        let sent = random_trace(&seed.to_string(), seed);
        let mut beginning = sent.clone();
        beginning.spans.truncate(5);
        beginning.logs.truncate(5);

        append(&first, beginning);
        race(
            || append(&first, sent.clone()),
            || append(&second, sent.clone()),
        );
        for node in [&first, &second] {
            assert_eq!(node.trace(sent.id).unwrap().as_ref(), Some(&sent));
            assert_eq!(
                unpack(sent.id, &node.packed(sent.id).unwrap().unwrap()).unwrap(),
                sent
            );
        }
    }

    assert_eq!(add_span(&first, "resent", 0), 1);
    assert_eq!(add_span(&second, "resent", 0), 0);
}

#[test]
fn equal_log_records_count_as_often_as_one_request_had_them() {
    let (_database, first, second) = two_nodes();
    let copies = |count| Trace {
        logs: vec![LogRecord::default(); count],
        ..Trace::new(id("logs"))
    };
    append(&first, copies(2));
    append(&second, copies(3));
    assert_eq!(first.trace(id("logs")).unwrap(), Some(copies(3)));
}

#[test]
fn a_history_that_reaches_both_nodes_is_stored_once_and_found_from_either_stream() {
    let (database, first, second) = two_nodes();
    let [history, news] = [noise(1, 200_000), noise(2, 100)];
    append(
        &first,
        trace("a", vec![span("a", 1).with("said", messages(&[&history]))]),
    );
    append(
        &second,
        trace(
            "a",
            vec![span("a", 2).with("said", messages(&[&history, &news]))],
        ),
    );
    add_run(&first, "a");

    let bytes =
        String::from_utf8(database.sql("SELECT sum(length(body)) FROM {db}.blocks")).unwrap();
    assert!(
        bytes.trim().parse::<usize>().unwrap() < history.len(),
        "{bytes}"
    );
    assert_eq!(search(&first, &news), ["a"]);
    assert_eq!(search(&second, &history[..50]), ["a"]);
}

#[test]
fn a_trace_is_stale_until_a_summary_covers_all_of_it_and_an_older_one_never_wins() {
    let (_database, first, second) = two_nodes();
    add_span(&first, "a", 0);
    let older = [analyse(&first, "a")];
    add_span(&second, "a", 1);

    first.save(&older, ANALYSER, 0).unwrap();
    assert_eq!(stale(&second, Share::AllNodes), [id("a")].into());

    second.save(&[analyse(&second, "a")], ANALYSER, 0).unwrap();
    first.save(&older, ANALYSER, 0).unwrap();
    assert_eq!(stale(&first, Share::AllNodes), [].into());
    assert_eq!(first.run(id("a")).unwrap().unwrap().span_count, 2);
    assert_eq!(list_all(&first), ["a"]);
}

#[test]
fn a_resend_has_a_trace_analysed_whose_commit_broke_off_before_its_marks() {
    let (database, first, second) = two_nodes();
    add_span(&first, "a", 0);
    database.sql("TRUNCATE TABLE {db}.progress");

    assert_eq!(add_span(&second, "a", 0), 0);
    assert_eq!(stale(&second, Share::AllNodes), [id("a")].into());
}

#[test]
fn stale_traces_are_shared_out_and_one_node_delivers_until_it_leaves() {
    let (_database, first, second) = two_nodes();
    let names = (0..100).map(|number| number.to_string());
    first
        .append(
            names
                .map(|name| trace(&name, vec![span(&name, 0)]))
                .collect(),
        )
        .unwrap();

    eventually(|| stale(&first, Share::ThisNode).is_disjoint(&stale(&second, Share::ThisNode)));
    let shares = [&first, &second].map(|node| stale(node, Share::ThisNode).len());
    assert!(
        shares[0] + shares[1] == 100 && !shares.contains(&0),
        "{shares:?}"
    );

    let delivers = |node: &ClickHouseStore| node.is_courier(Channel::Alert).unwrap();
    eventually(|| delivers(&first) != delivers(&second));
    let (courier, other) = if delivers(&first) {
        (first, second)
    } else {
        (second, first)
    };
    courier.close().unwrap();
    eventually(|| delivers(&other) && stale(&other, Share::ThisNode).len() == 100);
}

#[test]
fn a_node_hears_once_of_what_another_saves_and_deletes() {
    let (_database, first, second) = two_nodes();
    add_run(&first, "a");
    assert_eq!(second.changed_elsewhere().unwrap(), [id("a")]);
    assert_eq!(second.changed_elsewhere().unwrap(), []);
    assert_eq!(first.changed_elsewhere().unwrap(), []);

    first.delete(&[id("a")]).unwrap();
    assert_eq!(second.changed_elsewhere().unwrap(), [id("a")]);
}

#[test]
fn a_trace_that_another_node_deleted_begins_anew() {
    let (_database, first, second) = two_nodes();
    add_span(&first, "a", 0);
    add_span(&first, "a", 1);
    let mut tail = Tail::new(id("a"));
    first.follow(&mut [&mut tail]).unwrap();
    let before_deletion = analyse(&first, "a");

    second.delete(&[id("a")]).unwrap();
    assert_eq!(add_span(&first, "a", 0), 1);
    assert!(matches!(
        first.follow(&mut [&mut tail]),
        Err(StoreError::NoSuchTrace(_))
    ));
    first.save(&[before_deletion], ANALYSER, 0).unwrap();
    assert_eq!(first.run(id("a")).unwrap(), None);

    first.save(&[analyse(&first, "a")], ANALYSER, 0).unwrap();
    second.compact().unwrap();
    assert_eq!(second.run(id("a")).unwrap().unwrap().span_count, 1);
    assert_eq!(
        second.trace(id("a")).unwrap().unwrap().spans,
        [span("a", 0)]
    );
}

#[test]
fn a_pin_that_races_another_nodes_deletion_either_saves_the_trace_or_fails() {
    let (_database, first, second) = two_nodes();
    for round in 0..10 {
        let name = round.to_string();
        let id = id(&name);
        add_run(&first, &name);
        let (pinned, deleted) = race(
            || first.pin(id, true),
            || second.delete_unpinned(&[id]).unwrap(),
        );
        assert_eq!(pinned.is_ok(), deleted.is_empty());
        assert_eq!(first.trace(id).unwrap().is_some(), deleted.is_empty());
        assert_eq!(second.is_pinned(id).unwrap(), deleted.is_empty());
    }
}

#[test]
fn a_sweep_erases_a_traces_own_text_and_no_node_refers_to_it_afterwards() {
    let (database, first, second) = two_nodes();
    let [own, shared] = [1, 2].map(|seed| noise(seed, 300));
    add_run_with_content(&first, "a private name", &messages(&[&shared, &own]));
    add_run_with_content(&first, "kept", &messages(&[&shared]));
    let deleted = id("a private name");
    first
        .annotate(deleted, &NoteSubject::Run, &note("a private remark"))
        .unwrap();
    first
        .enqueue(
            Channel::Webhook,
            &[post("a private name", "a private post")],
        )
        .unwrap();

    second.delete(&[deleted]).unwrap();
    assert!(
        is_stored(&database, &own),
        "or the test could not see it stay"
    );
    second.compact().unwrap();
    assert!(!second.has_deleted().unwrap());
    assert!(!is_stored(&database, &own) && !is_stored(&database, "a private"));
    assert_eq!(search(&second, &shared), ["kept"]);

    add_run_with_content(&first, "later", &messages(&[&own]));
    assert_eq!(search(&second, &own), ["later"]);
    assert!(second.trace(id("later")).unwrap().is_some());
}

#[test]
fn more_traces_than_fit_in_one_parameter_are_deleted_and_swept() {
    let database = Database::new();
    let node = database.node();
    let names: Vec<_> = (0..15_000).map(|number| number.to_string()).collect();
    node.append(
        names
            .iter()
            .map(|name| trace(name, vec![span(name, 0)]))
            .collect(),
    )
    .unwrap();
    add_run(&node, "7");
    node.pin(id("7"), true).unwrap();

    let expired = node.expired(u64::MAX, u64::MAX).unwrap();
    assert_eq!(node.delete_unpinned(&expired).unwrap().len(), 14_999);
    node.compact().unwrap();

    for table in ["blocks", "placements", "runs"] {
        assert_eq!(
            database.sql(&format!("SELECT count() FROM {{db}}.{table}")),
            b"1\n",
            "{table}"
        );
    }
    assert_eq!(
        database.node().trace(id("7")).unwrap().unwrap().spans,
        [span("7", 0)]
    );
}

#[test]
fn a_sweep_erases_a_broken_off_commit_with_its_run_or_once_it_is_old() {
    const SECOND_NS: u64 = 1_000_000_000;
    let database = Database::new();
    let node = database.node();
    let texts = [1, 2, 3].map(|seed| noise(seed, 300));
    let break_off = |name: &str, text: &str, seconds_ago: u64| {
        let before = node.version();
        append(
            &node,
            trace(name, vec![span(name, 1).with("said", messages(&[text]))]),
        );
        // A directory's numbers are relative to its block's, so these are whole, under another key.
        let age = seconds_ago * SECOND_NS;
        database.sql(&format!(
            "INSERT INTO {{db}}.blocks SELECT * REPLACE (
                 number - {age} AS number, arrayMap(block -> block - {age}, text_blocks) AS text_blocks
             ) FROM (SELECT * FROM {{db}}.blocks WHERE number > {before})"
        ));
        for (table, column) in [("blocks", "number"), ("placements", "block")] {
            database.sql(&format!(
                "ALTER TABLE {{db}}.{table} DELETE WHERE {column} > {before} SETTINGS mutations_sync = 1"
            ));
        }
    };
    add_run(&node, "deleted");
    break_off("old", &texts[0], 100_000);
    break_off("deleted", &texts[1], 100);
    break_off("may still be placed", &texts[2], 200);

    node.delete(&[id("deleted")]).unwrap();
    node.compact().unwrap();
    assert_eq!(
        texts.map(|text| is_stored(&database, &text)),
        [false, false, true]
    );
}

#[test]
fn old_marks_of_analysis_are_erased_and_only_what_was_stale_stays_so() {
    let database = Database::new();
    let node = database.node();
    add_run(&node, "analysed");
    add_span(&node, "stale", 0);
    database.sql("ALTER TABLE {db}.progress UPDATE at = at - INTERVAL 1 HOUR WHERE true");

    eventually(|| database.sql("SELECT count() FROM {db}.progress") == b"1\n");
    assert_eq!(stale(&node, Share::AllNodes), [id("stale")].into());
}

#[test]
fn sweeps_lose_no_change_that_another_node_makes_meanwhile() {
    let (database, first, second) = two_nodes();
    let mut rng = Rng::with_seed(1);
    let mut expected = BTreeMap::new();
    let is_done = AtomicBool::new(false);

    thread::scope(|scope| {
        for node in [&first, &second] {
            scope.spawn(|| {
                while !is_done.load(Ordering::SeqCst) {
                    node.compact().unwrap();
                    thread::sleep(Duration::from_millis(200));
                }
            });
        }
        let changes = scope.spawn(|| {
            for _ in 0..40 {
                let node = if rng.bool() { &first } else { &second };
                change_at_random(node, &mut rng, &mut expected);
            }
        });
        let changed = changes.join();
        is_done.store(true, Ordering::SeqCst);
        changed.unwrap();
    });
    // A new node has no blocks in memory to hide a loss.
    check_holds_exactly(&database.node(), &expected);
}

#[test]
fn nodes_that_start_together_agree_on_a_setting() {
    let (_database, first, second) = two_nodes();
    let (one, other) = race(
        || first.agree_on("salt", "1").unwrap(),
        || second.agree_on("salt", "2").unwrap(),
    );
    assert_eq!(one, other);
}

#[test]
fn a_database_of_a_later_version_or_another_program_is_refused() {
    let database = Database::new();
    database.node().close().unwrap();
    let open = || ClickHouseStore::open(&database.address());

    database.sql("INSERT INTO {db}.backtrail_format VALUES (99)");
    assert!(matches!(open(), Err(StoreError::Newer { found: 99, .. })));
    database.sql("DROP TABLE {db}.backtrail_format");
    assert!(matches!(open(), Err(StoreError::Unsuitable { .. })));
}

/// Tells of a sweep this far in the future. Nodes that join later number their blocks from then on.
fn let_days_pass(database: &Database, days: u64) {
    database.sql(&format!(
        "INSERT INTO {{db}}.nodes (node, has_left, latest_sweep)
         SELECT {days}, true, toUnixTimestamp64Nano(now64(9) + INTERVAL {days} DAY)"
    ));
}

#[test]
fn an_expired_days_partition_is_dropped_but_for_what_pinned_and_later_runs_need() {
    let database = Database::new();
    let first = database.node();
    let [oldest, shared, own, pinned] = [1, 2, 3, 4].map(|seed| noise(seed, 300));
    add_run_with_content(
        &first,
        "expires first",
        &messages(&[&oldest, &shared, &own]),
    );
    add_run_with_content(&first, "pinned", &messages(&[&pinned]));
    add_run_with_content(&first, "long", &messages(&[&shared]));
    add_run_with_content(&first, "expires next", &messages(&[&oldest]));
    for number in 0..8 {
        add_run(&first, &format!("filler {number}"));
    }
    first.pin(id("pinned"), true).unwrap();
    let midnight_ns = first.version() + 1;

    let_days_pass(&database, 2);
    let second = database.node();
    for (name, text) in [("long", &shared), ("expires next", &oldest)] {
        let later_span = span(name, 5).with("said", messages(&[text, "and more"]));
        append(&second, trace(name, vec![later_span]));
    }
    let before = ["pinned", "long"].map(|name| second.trace(id(name)).unwrap());
    let first_editions = || {
        let sql = "SELECT uniqExact(_partition_id) FROM {db}.blocks WHERE edition = 0";
        database.sql(sql)
    };

    let expired = second.expired(midnight_ns, u64::MAX).unwrap();
    assert_eq!(second.delete_unpinned(&expired).unwrap().len(), 9);
    assert!(is_stored(&database, &own));
    second.compact().unwrap();
    assert_eq!(first_editions(), b"1\n");
    assert!(!is_stored(&database, &own) && is_stored(&database, &oldest));

    // The next day's partition goes too, and with it a piece that was kept of the first.
    second.delete(&[id("expires next")]).unwrap();
    let_days_pass(&database, 4);
    let third = database.node();
    third.compact().unwrap();
    assert_eq!(first_editions(), b"0\n");
    assert!(!is_stored(&database, &oldest));

    let newcomer = database.node();
    let after = ["pinned", "long"].map(|name| newcomer.trace(id(name)).unwrap());
    assert_eq!(after, before);
    assert_eq!(search(&newcomer, &pinned), ["pinned"]);
    assert!(!newcomer.has_deleted().unwrap());
}

//! What the server has acknowledged survives a kill, and a full disk does no lasting harm.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use crate::support::*;

const SENDERS: u64 = 4;
const SPANS_PER_BATCH: u64 = 8;
const BATCHES_PER_TRACE: u64 = 20;
const TRACES_PER_SENDER: u64 = 100;

/// Runs are being deleted too, so a kill may fall in a sweep or a compaction. `KILL_ROUNDS=1000` is
/// the long version.
#[test]
fn kill_9_under_load_loses_and_repeats_no_acknowledged_span() {
    let env = TestEnv::new();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut server = env.serve(&[]);
    let mut batch_count = 0;

    for round in 0..number_from_env("KILL_ROUNDS", 4) {
        let load = kill_under_load(server, round, rng.u64(1..100));
        server = env.serve(&[]);

        // As exporters do, send again whatever got no response.
        for batch in &load.unacknowledged {
            assert_eq!(server.post_traces(batch).status, 200);
        }
        finish_deleting(&server, round);
        batch_count += load.acknowledged + load.unacknowledged.len() as u64;

        let stats = server.get_json("/api/stats");
        assert_eq!(
            stats["spans"],
            batch_count * SPANS_PER_BATCH,
            "round {round}"
        );
    }

    let query = "SELECT count(*) - count(DISTINCT (trace_id, span_id)) AS repeats FROM spans";
    assert_eq!(env.json(&["sql", query])[0]["repeats"], 0);

    // The deleted runs had the same texts, which the sweep must have left for the others.
    let query = "SELECT count(*) AS whole FROM steps WHERE length(result) >= 800";
    assert_eq!(
        env.json(&["sql", query])[0]["whole"],
        batch_count * SPANS_PER_BATCH
    );
}

/// The run that a round sends and deletes, again and again.
fn doomed_trace_id(round: u64) -> u64 {
    u64::MAX - round
}

fn result_of_batch(number: u64) -> String {
    format!("{number} ").repeat(400)
}

fn delete_until_failure(server_url: &str, round: u64) {
    let trace_id = doomed_trace_id(round);
    for number in 0.. {
        let batch = tool_spans(trace_id, 0..1, &result_of_batch(number));
        let requests = [
            ("POST", format!("{server_url}/v1/traces"), &batch[..]),
            (
                "DELETE",
                format!("{server_url}/api/runs/{trace_id:032x}"),
                &[],
            ),
        ];
        for (method, url, body) in requests {
            let Ok(response) = send_request(method, &url, &[JSON_CONTENT], body) else {
                return;
            };
            assert_eq!(response.status, 200, "{response:?}");
        }
    }
}

fn finish_deleting(server: &Server, round: u64) {
    let url = format!("{}/api/runs/{:032x}", server.url, doomed_trace_id(round));
    let response = send_request("DELETE", &url, &[], &[]).unwrap();
    assert!(matches!(response.status, 200 | 404), "{response:?}");
}

/// What became of the batches that were sent to a server before it died.
struct Load {
    acknowledged: u64,
    /// The server may or may not have stored these.
    unacknowledged: Vec<Vec<u8>>,
}

/// Sends from several threads, and kills the server once it has acknowledged `kill_after` batches.
fn kill_under_load(server: Server, round: u64, kill_after: u64) -> Load {
    let url = format!("{}/v1/traces", server.url);
    let server_url = server.url.clone();
    let acknowledged = AtomicU64::new(0);
    let mut unacknowledged = Vec::new();

    thread::scope(|scope| {
        scope.spawn(|| delete_until_failure(&server_url, round));
        let mut senders = Vec::new();
        for sender in 0..SENDERS {
            let first_trace_id = 1 + (round * SENDERS + sender) * TRACES_PER_SENDER;
            let url = &url;
            let acknowledged = &acknowledged;
            senders
                .push(scope.spawn(move || send_until_failure(url, first_trace_id, acknowledged)));
        }

        wait_until("enough batches are acknowledged", || {
            acknowledged.load(Ordering::SeqCst) >= kill_after
        });
        drop(server);

        for sender in senders {
            unacknowledged.extend(sender.join().unwrap());
        }
    });

    Load {
        acknowledged: acknowledged.into_inner(),
        unacknowledged,
    }
}

/// Returns the first batch that got no response.
fn send_until_failure(url: &str, first_trace_id: u64, acknowledged: &AtomicU64) -> Option<Vec<u8>> {
    for number in 0..TRACES_PER_SENDER * BATCHES_PER_TRACE {
        let first_span = number * SPANS_PER_BATCH;
        let batch = tool_spans(
            first_trace_id + number / BATCHES_PER_TRACE,
            first_span..first_span + SPANS_PER_BATCH,
            &result_of_batch(number),
        );

        let Ok(response) = send_request("POST", url, &[JSON_CONTENT], &batch) else {
            return Some(batch);
        };
        assert_eq!(response.status, 200, "{response:?}");
        acknowledged.fetch_add(1, Ordering::SeqCst);
    }
    None
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_retryable_and_recovers() {
    let env = TestEnv::with_corpus(&["pydantic-ai/ok"]);
    // A limit on file size stands in for the disk, because it can be lifted from outside.
    let script = r#"trap '' XFSZ; ulimit -S -f 4096; exec "$0" serve --port=0 --grpc-port=0"#;
    let server = Server::start(env.program("sh").args(["-c", script, BINARY]));
    let post_large_run = |trace_id: u64| {
        let result = incompressible_text(trace_id, 400_000);
        server
            .post_traces(&tool_spans(trace_id, 0..1, &result))
            .status
    };

    let (refused_trace_id, status) = (1..60)
        .map(|trace_id| (trace_id, post_large_run(trace_id)))
        .find(|(_, status)| *status != 200)
        .expect("the disk fills up");
    assert_eq!(status, 503);
    assert_eq!(server.get("/healthz").status, 503);
    assert_eq!(server.get("/api/runs").status, 200);

    let lift_limit = format!(
        "import resource; resource.prlimit({}, resource.RLIMIT_FSIZE, (-1, -1))",
        server.process.id()
    );
    let lifted = Output::of(env.program("python3").args(["-c", &lift_limit]));
    assert_eq!(lifted.status, Some(0), "{lifted:?}");

    assert_eq!(server.get("/healthz").status, 200);
    assert_eq!(post_large_run(refused_trace_id), 200);
    // Trace ids count from 1, and the corpus run was there first.
    assert_eq!(server.get_json("/api/stats")["runs"], refused_trace_id + 1);
}

#[test]
fn a_store_whose_making_was_cut_off_is_made_again() {
    let env = TestEnv::new();
    // The system kills the command at its first write past this size, within the file's headers.
    let script = format!("ulimit -c 0 && ulimit -f 8 && exec '{BINARY}' runs");
    let killed = Output::of(env.program("sh").args(["-c", &script]));
    assert_eq!(killed.status, None, "{killed:?}");

    env.succeed(&["import", &corpus_path("pydantic-ai/ok")]);
    assert_eq!(env.run_count(), 1);
}

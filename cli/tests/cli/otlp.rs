//! OTLP in and out: odd and bad requests, the harness's exporter, and webhooks.

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use crate::support::*;

/// The keys of a case's `expected.json` that are not fields of the run's summary.
const KEYS_ABOUT_THE_CASE: [&str; 3] = ["http_status", "headers", "note"];

#[test]
fn every_odd_case_holds() {
    let env = TestEnv::new();
    let server = env.serve(&[]);
    let mut cases = files_under(repository_path("fixtures/cases"));
    cases.retain(|file| file.ends_with("expected.json"));
    assert_eq!(cases.len(), 12);

    for expected_file in cases {
        let folder = expected_file.parent().unwrap();
        let name = folder.file_name().unwrap().to_str().unwrap();
        let expected = parse_json(&fs::read_to_string(&expected_file).unwrap());
        let run_id = expected["trace_id"].as_str().unwrap();

        let responses = post_case(&server, folder, &expected);

        let summary = server.get_json(&format!("/api/runs/{run_id}"));
        for (field, value) in expected.as_object().unwrap() {
            if !KEYS_ABOUT_THE_CASE.contains(&field.as_str()) {
                assert_eq!(summary.get(field), Some(value), "{field} of {name}");
            }
        }
        assert_eq!(server.get(&format!("/runs/{run_id}")).status, 200, "{name}");
        check_what_is_odd(&server, name, run_id, &responses);
    }
}

/// Posts a case's requests in order, and checks the status and media type of each response.
fn post_case(server: &Server, folder: &Path, expected: &Value) -> Vec<Response> {
    let media_type = expected["headers"]["Content-Type"].as_str();
    let headers = [("content-type", media_type.unwrap_or("application/json"))];

    let mut responses = Vec::new();
    for file in files_under(folder) {
        if file.ends_with("expected.json") {
            continue;
        }
        let response = server.request("POST", "/v1/traces", &headers, &fs::read(&file).unwrap());
        assert_eq!(response.status, expected["http_status"], "{file:?}");
        assert_eq!(response.header("content-type"), "application/json");
        responses.push(response);
    }
    responses
}

/// Checks what a case's `note` promises and a summary cannot show.
fn check_what_is_odd(server: &Server, case: &str, run_id: &str, responses: &[Response]) {
    let read = |part: &str| server.get_json(&format!("/api/runs/{run_id}/{part}"));

    let export = server.get(&format!("/api/runs/{run_id}/export")).body;
    assert_contains(&export, run_id);
    for line in export.lines() {
        parse_json(line);
    }

    match case {
        "invalid-ids" => {
            let response = parse_json(&responses[0].body);
            assert_eq!(response["partialSuccess"]["rejectedSpans"], "2");
        }
        "json-number-forms" => {
            // Nanoseconds since 1970 need more digits than a double has.
            let request =
                fs::read_to_string(repository_path("fixtures/cases/json-number-forms/01.json"));
            let request = parse_json(&request.unwrap());
            let spans = &request["resourceSpans"][0]["scopeSpans"][0]["spans"];
            for span in spans.as_array().unwrap() {
                let start_time = span["startTimeUnixNano"].to_string();
                assert_contains(&export, start_time.trim_matches('"'));
            }
        }
        "lone-surrogate" => {
            assert_contains(&export, "\u{fffd}");
            assert_contains(&read("steps").to_string(), "\u{fffd}");
        }
        "long-flattened-history" => {
            let messages = &read("steps/1")["checkpoint"]["prompt"]["messages"];
            for turn in 0..12 {
                assert_eq!(
                    messages[turn]["parts"][0]["content"],
                    format!("turn {turn}")
                );
            }
        }
        "missing-root" => assert_contains(&server.get("/api/runs").body, run_id),
        "nan-and-empty-values" => {
            for value in [r#""NaN""#, r#""Infinity""#, r#""value":{}"#] {
                assert_contains(&export, value);
            }
        }
        "nul-bytes" => {
            let result = read("steps/2")["result"].to_string();
            let (_, after_last_nul) = result.rsplit_once(r"\u0000").expect("NUL is kept");
            assert_contains(after_last_nul, "TAIL");
        }
        "truncated-json-attribute" => {
            assert_eq!(read("steps/1")["checkpoint"]["prompt"]["truncated"], true);
        }
        "agent-usage-rollup" | "cached-tokens" | "content-type-charset" | "duplicate-delivery" => {
            // The summary's fields say it all.
        }
        _ => panic!("say here what the new case {case} must show"),
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn bodies_are_read_in_each_of_the_collectors_encodings() {
    let env = TestEnv::new();
    let server = env.serve(&[]);
    let mut deflate = flate2::write::ZlibEncoder::new(Vec::new(), Compression::fast());
    deflate.write_all(&tool_spans(1, 0..1, "fine")).unwrap();
    let zstd = zstd::encode_all(tool_spans(2, 0..1, "fine").as_slice(), 1).unwrap();

    for (encoding, body) in [("deflate", deflate.finish().unwrap()), ("zstd", zstd)] {
        let headers = [JSON_CONTENT, ("content-encoding", encoding)];
        assert_eq!(
            server.request("POST", "/v1/traces", &headers, &body).status,
            200
        );
        assert_eq!(
            server
                .request("POST", "/v1/traces", &headers, b"plain")
                .status,
            400
        );
    }
    assert_eq!(server.get_json("/api/stats")["spans"], 2);
}

#[test]
fn bad_and_oversized_requests_get_a_clear_refusal() {
    const MEGABYTE: usize = 1 << 20;
    let env = TestEnv::new();
    env.write("data/config.toml", "limits.body_mb = 24");
    let server = env.serve(&[]);

    let json = [JSON_CONTENT];
    let gzipped = [JSON_CONTENT, ("content-encoding", "gzip")];
    let protobuf = [("content-type", "application/x-protobuf")];
    let plain_text = [("content-type", "text/plain")];
    let check = |headers: &[(&str, &str)], body: &[u8], status: u16, message: &str| {
        let response = server.request("POST", "/v1/traces", headers, body);
        assert_eq!(response.status, status, "{message}: {response:?}");
        assert_contains(&response.body, message);
    };

    check(&json, br#"{"resourceSpans": ["#, 400, "not JSON");
    check(&json, &b"[".repeat(100_000), 400, "nested");
    check(&protobuf, b"\x0a\x7f", 400, "not OTLP protobuf");
    check(&protobuf, &b"\x0a\x00".repeat(1_000_000), 413, "too many");
    check(&gzipped, b"plain", 400, "gzip");
    check(
        &gzipped,
        &gzip(&vec![b' '; 25 * MEGABYTE]),
        413,
        "larger than 24 MB",
    );
    check(&plain_text, b"{}", 415, "Content-Type");

    // The server still takes good requests, up to its limit.
    let large_image = "iVBORw0K".repeat(20 * MEGABYTE / 8);
    check(&gzipped, &gzip(&tool_spans(1, 0..1, "fine")), 200, "{}");
    check(&json, &tool_spans(2, 0..1, &large_image), 200, "{}");
    let metrics_export = server.request("POST", "/v1/metrics", &protobuf, b"anything");
    assert_eq!(metrics_export.status, 200);

    assert_eq!(server.get_json("/api/stats")["spans"], 2);
    assert_contains(
        &server.get("/metrics").body,
        "\nbacktrail_exports_refused_total 7\n",
    );
}

#[test]
fn a_slow_sender_is_cut_off_and_a_full_queue_says_to_retry() {
    let env = TestEnv::new();
    env.write(
        "data/config.toml",
        "limits = { concurrent_exports = 1, body_seconds = 3 }",
    );
    let server = env.serve(&[]);
    let send_first_byte_only = || {
        let request = "POST /v1/traces HTTP/1.1\r\n\
            host: localhost\r\n\
            content-type: application/json\r\n\
            content-length: 9\r\n\r\n{";
        let mut connection = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };

    // Either may be the one that takes the only place in the queue.
    let connections = [send_first_byte_only(), send_first_byte_only()];
    let mut responses = connections.map(|connection| io::read_to_string(connection).unwrap());
    responses.sort();

    let [cut_off, turned_away] = responses;
    assert_starts_with(&cut_off, "HTTP/1.1 408 ");
    assert_starts_with(&turned_away, "HTTP/1.1 503 ");
    assert_contains(&turned_away, "retry-after: 1");
    assert_eq!(server.post_traces(b"{}").status, 200);
}

#[test]
fn the_harness_exports_over_each_protocol_to_any_collector() {
    let collector_env = TestEnv::new();
    let collector = collector_env.serve(&[]);
    let mut env = TestEnv::new();
    let _model = env.start_model();
    env.write_agent("anthropic", "Help.");
    env.set_var("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    env.set_var("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");

    for (run_count, protocol) in (1..).zip(["grpc", "http/protobuf", "http/json"]) {
        env.set_var("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        let output = env.succeed(&["run", "agent.toml", "Refund A-1042"]);

        assert_starts_with(&output.stdout, "Done, Zoë");
        assert_lacks(&output.stderr, "warning");
        assert_eq!(
            collector.get_json("/api/stats")["runs"],
            run_count,
            "{protocol}"
        );
        assert_eq!(
            collector.get_json("/api/runs/last"),
            env.last_run(),
            "{protocol}"
        );
    }
}

/// Appends each request's body to `webhook.log`.
const WEBHOOK_RECEIVER: &str = "
from http.server import BaseHTTPRequestHandler, HTTPServer

class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        with open('webhook.log', 'ab') as log:
            log.write(self.rfile.read(int(self.headers['content-length'])))
        self.send_response(200)
        self.end_headers()

server = HTTPServer(('127.0.0.1', 0), Webhook)
print(server.server_port, flush=True)
server.serve_forever()
";

#[test]
fn each_finding_goes_to_the_webhook_once() {
    let env = TestEnv::new();
    let webhook = Server::start(env.program("python3").args(["-c", WEBHOOK_RECEIVER]));
    let posts_of = |kind: &str| {
        env.read_log("webhook.log")
            .matches(&format!("{kind:?}"))
            .count()
    };
    let first_run = corpus_path("pydantic-ai/loop");
    let second_run = corpus_path("vercel-ai/loop");

    let server = env.serve(&["--webhook", &webhook.url]);
    env.succeed(&["import", &first_run, &first_run]);
    wait_until("the first run's cap is posted", || {
        posts_of("turn_cap") >= 1
    });
    // A post that is not yet noted as delivered would rightly be sent again.
    wait_until("the outbox is empty", || {
        server
            .get("/metrics")
            .body
            .contains("backtrail_outbox_posts 0")
    });
    drop(server);

    // Neither the restart nor the repeated import may post the first run's findings again.
    let _server = env.serve(&["--webhook", &webhook.url]);
    env.succeed(&["import", &first_run, &second_run]);
    wait_until("the second run's cap is posted", || {
        posts_of("turn_cap") >= 2
    });

    assert_eq!(posts_of("repeated_call"), 2);
}

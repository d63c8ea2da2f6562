//! A run that began under the first rules goes on under them.

use std::fs;

use backtrail_domain::{Json, Reply, TraceId};
use backtrail_harness_lite::{Agent, Failure, Finished, Resume};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::support::*;

/// Drives the agent from a journal of the first release that stops before its first step.
fn run_under_first_rules(fixture: &Fixture, agent: &Agent) -> Finished {
    let run = TraceId::derive(&["released"]);
    let task = json!({"role": "user", "parts": [{"type": "text", "content": "Go."}]});
    let opening = json!({"messages": [task], "conversation_id": "c"});
    let records = [
        json!({"type": "opened", "format": 1, "run": run, "opening": opening, "link": null}),
        json!({"type": "started", "agent_file": null, "digest": "", "destinations": []}),
        json!({"type": "defined", "definition": agent.definition()}),
    ];
    let lines: String = (1..).zip(records).map(journal_line).collect();
    fs::write(fixture.folder().join(format!("{run}.jsonl")), lines).unwrap();

    let mut options = Resume::default();
    options.allow_changed_agent = true;
    fixture.harness.resume(agent, run, options).unwrap()
}

fn journal_line((number, mut record): (u64, Json)) -> String {
    record["seq"] = number.into();
    record["time_ns"] = number.into();
    let mut body = record.to_string();
    body.pop();
    format!("{body},\"sum\":\"{:016x}\"}}\n", xxh3_64(body.as_bytes()))
}

/// How the agent's run ends under the first rules, and under the latest. Both must replay.
#[track_caller]
fn check(agent: impl Fn() -> Agent, first: &str, latest: &str) {
    let fixture = Fixture::new();
    let under_first = run_under_first_rules(&fixture, &agent());
    assert_eq!(answer_or_stop_reason(&under_first), first);
    fixture.check_trace(&under_first);

    let under_latest = fixture.run(&agent());
    assert_eq!(answer_or_stop_reason(&under_latest), latest);
    fixture.check_trace(&under_latest);
}

#[test]
fn finish_reasons() {
    for (reason, ending) in [
        ("length", "output_cap"),
        ("model_context_window_exceeded", "output_cap"),
        ("content_filter", "refusal"),
        ("insufficient_system_resource", "model_error"),
        ("pause_turn", "turn_cap"),
        ("stop", "It is"),
    ] {
        let answer = Reply {
            finish_reason: Some(reason.to_owned()),
            ..reply(say("It is"))
        };
        let agent = agent_with_model("desk", move |_| Ok(answer.clone()));
        check(|| agent.clone(), "It is", ending);
    }
}

#[test]
fn what_a_request_asks_of_the_provider() {
    let agent = agent_with_model("desk", |request| {
        let asked = format!("{} {}", request.caches_prompt, request.wants_full_reply);
        Ok(reply(say(&asked)))
    });
    check(|| agent.clone(), "false false", "true true");
}

#[test]
fn an_unsafe_tool_that_did_nothing() {
    let agent = || {
        let attempts = Counter::default();
        pays_once().tool(tool("pay", move |_| match attempts.next() {
            0 => Err(Failure::Transient("busy".into())),
            _ => Ok("paid".into()),
        }))
    };
    check(agent, "busy", "paid");
}

#[test]
fn a_sub_agent_that_passes_the_token_cap() {
    let payments = Counter::default();
    let clerk = scripted((1..=4).map(|n| call("pay", json!({"n": n}))).collect())
        .configure(|definition| definition.name = "clerk".into())
        .tool(pay(&payments));
    let agent = scripted(vec![call("clerk", json!({"task": "Pay."}))])
        .sub_agent("Pays.", clerk)
        .configure(|definition| definition.max_tokens = Some(200));

    check(|| agent.clone(), "token_cap", "token_cap");
    assert_eq!(payments.count(), 4 + 1);
}

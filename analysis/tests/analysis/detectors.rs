//! Faults, caps and silence. Stalls and double effects have files of their own.

use backtrail_analysis::{Clock, RunReader, Settings};
use backtrail_domain::{Outcome, Status};
use serde_json::json;

use crate::builder::{Builder, SECOND, finding_kinds};

#[test]
fn an_answer_straight_after_a_failure_may_have_ignored_it() {
    Builder::agent()
        .call("lookup", "a", "!down")
        .answer("It shipped.")
        .assert_findings(&["ignored_error"]);
}

#[test]
fn a_misspelt_tool_is_the_models_fault() {
    Builder::agent()
        .call("lokup", "a", "!Unknown tool lokup")
        .call("lookup", "a", "fine")
        .answer("Yes.")
        .assert_findings(&["bad_tool_call"]);
}

#[test]
fn failed_model_calls_in_a_row_are_a_retry_storm() {
    let mut agent = Builder::agent();
    for _ in 0..4 {
        agent.chat(json!([])).last().status.code = Status::ERROR;
    }
    agent.assert_findings(&["crash", "retry_storm"]);
}

#[test]
fn a_step_far_longer_than_its_kind_is_slow() {
    let mut agent = Builder::agent();
    for file in ["0", "1", "2", "3"] {
        agent.call("read", file, "ok");
    }
    agent.last().end_ns += 99 * SECOND;
    agent.assert_findings(&["slow_step"]);
}

#[test]
fn a_context_that_grows_large_is_found() {
    let mut agent = Builder::agent();
    for tokens in [1000, 61_000, 121_000] {
        let call = json!({"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": tokens});
        agent.span("chat", call);
    }
    agent.assert_findings(&["context_growth"]);
}

#[test]
fn users_set_caps_thresholds_and_exemptions() {
    let mut agent = Builder::agent();
    for _ in 0..5 {
        agent.call("poll", "job", "pending");
    }

    let exempted = agent.run_with("detectors.exempt_tools = ['poll']\nturn_caps.desk = 6");
    assert_eq!(finding_kinds(&exempted), ["near_turn_cap"]);

    let capped = agent.run_with("detectors.attempts = 9\nturn_caps.desk = 5");
    assert_eq!(finding_kinds(&capped), ["turn_cap"]);
    assert_eq!(capped.summary.outcome, Outcome::TurnCap);
}

#[test]
fn an_unfinished_run_falls_silent_and_then_is_incomplete() {
    let mut agent = Builder::agent();
    for file in ["0", "1", "2"] {
        agent.call("read", file, "ok");
    }
    let last_end_ns = agent.last().end_ns;
    // The root never arrives.
    agent.trace.spans.remove(0);
    let reader = RunReader::new(agent.trace);
    let after_seconds = |seconds: u64| {
        let clock = Clock {
            now_ns: last_end_ns + seconds * SECOND,
            received_ns: last_end_ns,
        };
        reader.run(&Settings::default(), clock)
    };

    let quiet = after_seconds(5);
    assert_eq!(quiet.summary.findings, []);
    assert_eq!(quiet.review_at_ns, Some(last_end_ns + 60 * SECOND));

    let silent = after_seconds(61);
    assert_eq!(finding_kinds(&silent), ["silence"]);
    assert_eq!(silent.summary.outcome, Outcome::Running);

    assert_eq!(after_seconds(901).summary.outcome, Outcome::Incomplete);
}

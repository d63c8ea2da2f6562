//! Crashes, the problems that findings belong to, and what a run is filed under.

use backtrail_domain::{Attributes, Event, Status};
use serde_json::json;

use crate::builder::Builder;

fn crash(class: &str, message: &str, stack: &str) -> Builder {
    let mut attributes = Attributes::default();
    attributes.push("exception.type", class);
    attributes.push("exception.message", message);
    attributes.push("exception.stacktrace", stack);

    let mut agent = Builder::agent();
    agent.call("read", "a", "fine");
    let root = &mut agent.trace.spans[0];
    root.status.code = Status::ERROR;
    root.events.push(Event {
        name: "exception".to_owned(),
        attributes,
        ..Event::default()
    });
    agent
}

fn problem_of(class: &str, message: &str) -> String {
    crash(class, message, "")
        .run()
        .summary
        .causes()
        .remove(0)
        .problem_id
}

fn frames_of(stack: &str) -> Vec<String> {
    let finding = crash("Error", "boom", stack)
        .run()
        .summary
        .findings
        .remove(0);
    finding.exception.unwrap().frames
}

#[test]
fn frames_are_innermost_first_in_any_language() {
    let python = "Traceback (most recent call last):\n  File \"a.py\", line 9, in main\n    f()\n  File \"b.py\", line 2, in f\nError: boom";
    assert_eq!(frames_of(python), ["f (b.py:2)", "main (a.py:9)"]);

    let javascript = "Error: boom\n    at f (b.js:2:1)\n    at async main (a.js:9:3)";
    assert_eq!(
        frames_of(javascript),
        ["f (b.js:2:1)", "async main (a.js:9:3)"]
    );
}

#[test]
fn only_another_cause_is_another_problem() {
    let usual = problem_of("shop.LookupError", "no order A-1 at 10:32:07");
    assert_eq!(
        usual,
        problem_of("shop.LookupError", "no order B-77310 at 9:01")
    );
    assert_ne!(
        usual,
        problem_of("shop.LookupError", "no customer A-1 at 10:32:07")
    );
    assert_ne!(usual, problem_of("KeyError", "no order A-1 at 10:32:07"));
    assert_ne!(
        problem_of("S3Error", "denied"),
        problem_of("EC2Error", "denied")
    );
}

#[test]
fn a_wrapped_exception_is_told_by_its_cause_and_its_own_function() {
    let title_of = |stack: &str| {
        crash("RuntimeError", "step failed", stack)
            .run()
            .summary
            .causes()
            .remove(0)
            .title
    };

    let chain = r#"Traceback (most recent call last):
  File "/app/a.py", line 4, in parse
  File "/usr/lib/python3.12/json/decoder.py", line 355, in decode
json.decoder.JSONDecodeError: line 1

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "/app/a.py", line 9, in main
RuntimeError: step failed"#;
    assert_eq!(
        title_of(chain),
        "desk crashes in parse: RuntimeError: step failed, from JSONDecodeError: line #"
    );

    let group = r#"  + Exception Group Traceback (most recent call last):
  |   File "/app/a.py", line 9, in main
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "/app/a.py", line 2, in total
    |     order["total"]
    | KeyError: 'total'
    +------------------------------------"#;
    assert_eq!(
        title_of(group),
        "desk crashes in total: RuntimeError: step failed, from KeyError: 'total'"
    );

    let javascript = "Error: step failed\n    at main (a.js:9:3) {\n  [cause]: TypeError: no id\n      at async pay (b.js:2:1)\n}";
    assert_eq!(
        title_of(javascript),
        "desk crashes in pay: RuntimeError: step failed, from TypeError: no id"
    );
}

/// What people decided about a problem is stored under its id.
#[test]
fn a_problem_keeps_its_id() {
    assert_eq!(problem_of("KeyError", "order 7"), "a646b6da463a");
}

#[test]
fn a_run_that_got_over_an_error_or_met_its_cap_did_not_crash() {
    Builder::agent()
        .call("read", "a", "!KeyError")
        .call("read", "b", "fine")
        .answer("Done.")
        .assert_findings(&[]);
    crash("MaxTurnsExceeded", "Max turns (1) exceeded", "").assert_findings(&["turn_cap"]);
}

#[test]
fn an_agents_own_version_wins_and_a_user_may_be_a_number() {
    let mut agent = Builder::agent();
    agent.span(
        "request",
        json!({"gen_ai.agent.version": "7", "service.version": "1.0", "enduser.id": 42}),
    );
    let run = agent.answer("Hello.").run().summary;

    assert_eq!(run.version.as_deref(), Some("7"));
    assert_eq!(run.user_id.as_deref(), Some("42"));
    assert_eq!(run.environment, None);
}

#[test]
fn a_run_is_not_named_after_its_sub_agent() {
    let researcher =
        json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "researcher"});

    let mut within_a_tool = Builder::under(json!({}));
    within_a_tool.call("ask", "a", "fine");
    within_a_tool.parent = 2;
    within_a_tool.parent = within_a_tool.span("researcher", researcher.clone());
    assert_eq!(within_a_tool.answer("Found.").run().summary.name, "root");

    let mut acting_first = Builder::agent();
    acting_first.parent = acting_first.span("researcher", researcher);
    acting_first.answer("Found.");
    acting_first.parent = 0;
    assert_eq!(acting_first.answer("Done.").run().summary.name, "desk");
}

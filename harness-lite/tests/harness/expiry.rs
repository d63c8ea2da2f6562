//! Removing the journals of finished runs.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use backtrail_harness_lite::{
    Agent, Decision, Destination, Finished, Harness, HarnessError, Start,
};

use crate::support::*;

fn start_job(harness: &Harness, agent: &Agent) -> Result<Finished, HarnessError> {
    let mut start = Start::new("Go.");
    start.key = Some("ticket".into());
    harness.run(agent, start)
}

fn expire_all(fixture: &Fixture) -> usize {
    let soon = SystemTime::now() + Duration::from_secs(60);
    fixture.harness.expire(soon, |_| false).unwrap()
}

#[test]
fn a_job_that_paid_and_then_failed_is_not_started_again() {
    let fixture = Fixture::new();
    let payments = Counter::default();
    let agent = pays_once().tool(pay(&payments)).configure(|definition| {
        definition.max_turns = 1;
        definition.context.max_output_bytes = 1;
    });
    let capped = start_job(&fixture.harness, &agent).unwrap();
    let outputs = fixture.folder().join(capped.run.to_string());
    assert!(outputs.exists());

    assert_eq!(expire_all(&fixture), 1);

    let error = start_job(&fixture.harness, &agent).unwrap_err();
    assert!(matches!(error, HarnessError::Expired { outcome, .. } if outcome == "turn_cap"));
    assert_eq!(payments.count(), 1);
    assert!(fixture.harness.runs().is_empty());
    assert!(!outputs.exists());
}

#[test]
fn an_expiry_that_was_cut_short_is_finished_by_the_next() {
    let fixture = Fixture::new();
    let agent = scripted(vec![]);
    let path = fixture.journal_path(&start_job(&fixture.harness, &agent).unwrap());
    let journal = fs::read(&path).unwrap();
    expire_all(&fixture);
    fs::write(&path, journal).unwrap();

    assert_eq!(expire_all(&fixture), 1);

    let error = start_job(&fixture.harness, &agent).unwrap_err();
    assert!(matches!(error, HarnessError::Expired { .. }), "{error}");
}

#[test]
fn a_journal_is_kept_while_it_is_recent_or_held_or_damaged() {
    let fixture = Fixture::new();
    let path = fixture.journal_path(&fixture.run(&scripted(vec![])));

    let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
    assert_eq!(fixture.harness.expire(an_hour_ago, |_| false).unwrap(), 0);

    let held = File::open(&path).unwrap();
    held.lock().unwrap();
    assert_eq!(expire_all(&fixture), 0);
    held.unlock().unwrap();

    let intact = fs::read_to_string(&path).unwrap();
    fs::write(&path, intact.replace("Go.", "No.")).unwrap();
    assert_eq!(expire_all(&fixture), 0);

    fs::write(&path, intact).unwrap();
    assert_eq!(expire_all(&fixture), 1);
}

#[test]
fn a_journal_is_kept_until_an_approval_is_acted_on() {
    let fixture = Fixture::new();
    let agent = pays_once().tool(pay(&Counter::default()).approval(true));

    let waiting = fixture.run(&agent);
    assert_eq!(expire_all(&fixture), 0);

    fixture.decide(&waiting, Decision::Approve);
    assert_eq!(expire_all(&fixture), 0);

    fixture.resume(&agent, &waiting);
    assert_eq!(expire_all(&fixture), 1);
}

#[test]
fn a_journal_is_kept_until_its_spans_are_sent() {
    let fixture = Fixture::new();
    let down = Destination::custom("collector", |_| Err("refused".into()));
    start_job(&fixture.harness.clone().export_to(down), &scripted(vec![])).unwrap();
    assert_eq!(expire_all(&fixture), 0);

    let up = Destination::custom("collector", |_| Ok(()));
    fixture.harness.clone().export_to(up).send_unsent();
    assert_eq!(expire_all(&fixture), 1);
}

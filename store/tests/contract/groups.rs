//! Adding runs up by their names, their calls and their problems.

use backtrail_domain::{
    CallTotals, Facet, Finding, FindingKind, GroupOrder, Label, Mark, RunQuery,
};
use backtrail_store::{NoteSubject, Store};

use crate::support::{add_run_with_summary, each_back_end, id, list, note};

const DAY_MS: u64 = 86_400_000;

fn calls(name: &str, calls: u64, errors: u64, cost_usd: f64) -> CallTotals {
    let mut totals = CallTotals::default();
    totals.name = name.to_owned();
    totals.calls = calls;
    totals.errors = errors;
    totals.cost_usd = cost_usd;
    totals
}

/// One run a day, of one agent. All but the first crash alike.
fn add_sample_runs(store: &dyn Store) {
    let runs = [
        ("a", "1.0", "ann"),
        ("b", "1.1", "ann"),
        ("c", "1.1", "bo"),
        ("d", "1.2", "bo"),
    ];
    for (day, (name, version, user)) in (1..).zip(runs) {
        add_run_with_summary(store, name, |run| {
            run.start_unix_ms = day * DAY_MS;
            run.version = Some(version.to_owned());
            run.user_id = Some(user.to_owned());
            run.tools = vec!["look up".to_owned(), format!("only {name}")];
            run.calls_by_tool = vec![calls("look up", 5, 2, 0.0)];
            run.calls_by_model = vec![calls("small", 3, 0, 0.25), calls("large", 1, 0, 2.0)];
            if day > 1 {
                let mut crash = Finding::new(FindingKind::Crash, vec![1], String::new());
                crash.wasted_usd = Some(0.5);
                run.findings.push(crash);
            }
        });
    }
}

fn counts(store: &dyn Store, facet: Facet, order: GroupOrder) -> Vec<String> {
    let groups = store
        .groups(&RunQuery::newest(0), facet, order, 0..2)
        .unwrap();
    groups
        .iter()
        .map(|group| format!("{} {}", group.name, group.tally.runs))
        .collect()
}

#[test]
fn runs_are_grouped_by_a_name() {
    each_back_end(|store| {
        add_sample_runs(store);

        assert_eq!(
            counts(store, Facet::Version, GroupOrder::MostRuns),
            ["1.1 2", "1.0 1"]
        );
        assert_eq!(
            counts(store, Facet::Version, GroupOrder::Latest),
            ["1.2 1", "1.1 2"]
        );
        assert_eq!(
            counts(store, Facet::Tool, GroupOrder::MostRuns),
            ["look up 4", "only a 1"]
        );
        assert_eq!(
            counts(store, Facet::Origin, GroupOrder::MostRuns),
            ["original 4"]
        );

        let users = store
            .groups(
                &RunQuery::newest(0),
                Facet::UserId,
                GroupOrder::Latest,
                1..9,
            )
            .unwrap();
        assert_eq!(
            (users[0].first_run, users[0].latest_run),
            (id("a"), id("b"))
        );
        assert_eq!(users[0].tally.flagged, 1);
    });
}

#[test]
fn a_filter_takes_any_of_its_names_and_all_filters_must_hold() {
    each_back_end(|store| {
        add_sample_runs(store);
        let mut query = RunQuery::newest(9).with(Facet::UserId, "bo");
        query
            .facets
            .insert(Facet::Version, vec!["1.0".to_owned(), "1.1".to_owned()]);

        assert_eq!(list(store, |listed| *listed = query.clone()), ["c"]);
        assert_eq!(store.count(&query).unwrap(), 1);
        assert_eq!(
            store
                .count(&RunQuery::newest(0).with(Facet::Finding, ""))
                .unwrap(),
            1
        );

        query.attributes = vec![("tries".to_owned(), "3".to_owned())];
        assert_eq!(store.count(&query).unwrap(), 1);
        query.attributes.push(("tries".to_owned(), "4".to_owned()));
        assert_eq!(store.count(&query).unwrap(), 0);
    });
}

#[test]
fn pins_marks_and_notes_are_filters() {
    each_back_end(|store| {
        add_sample_runs(store);
        store.pin(id("a"), true).unwrap();
        store
            .annotate(id("b"), &NoteSubject::Run, &note(r#"not "mark":"bad""#))
            .unwrap();
        let mut marked = note("");
        marked.mark = Some(Mark::Bad);
        store.annotate(id("c"), &NoteSubject::Run, &marked).unwrap();

        let with = |labels: &[Label]| list(store, |query| query.labels = labels.to_vec());
        assert_eq!(with(&[Label::Noted]), ["b"]);
        assert_eq!(with(&[Label::Bad, Label::Pinned]), ["c", "a"]);
        assert!(with(&[Label::Good]).is_empty());
    });
}

#[test]
fn each_model_and_tool_is_charged_its_own_calls() {
    each_back_end(|store| {
        add_sample_runs(store);

        let overview = store.overview(&RunQuery::newest(0)).unwrap();

        assert_eq!(
            overview.model_calls,
            [calls("large", 4, 0, 8.0), calls("small", 12, 0, 1.0)]
        );
        assert_eq!(overview.tool_calls, [calls("look up", 20, 8, 0.0)]);
    });
}

#[test]
fn runs_are_added_up_by_problem() {
    each_back_end(|store| {
        for (day, name) in [(2, "b"), (3, "c"), (3, "d")] {
            let mut run = crate::support::summary(name);
            run.name = "one agent".to_owned();
            run.start_unix_ms = day * DAY_MS;
            run.version = Some(format!("1.{day}"));
            run.user_id = Some("ann".to_owned());
            let mut crash = Finding::new(FindingKind::Crash, vec![1], String::new());
            crash.wasted_usd = Some(0.25);
            run.findings = vec![crash.clone(), crash];
            crate::support::store_run(store, name, "", run);
        }

        let [problem] = &store.sightings(&RunQuery::newest(0)).unwrap()[..] else {
            panic!("there should be one problem");
        };
        assert_eq!(
            (problem.runs, problem.users, problem.wasted_usd),
            (3, 1, 1.5)
        );
        assert_eq!(
            (problem.first_ms, problem.latest_ms),
            (2 * DAY_MS, 3 * DAY_MS)
        );
        assert_eq!(problem.versions, ["1.2", "1.3"]);
        assert_eq!(problem.latest_run, id("d"));

        let trend = store.trends(&RunQuery::newest(0), DAY_MS).unwrap();
        assert_eq!(
            trend.iter().map(|point| point.runs).collect::<Vec<_>>(),
            [1, 2]
        );
    });
}

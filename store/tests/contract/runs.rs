//! Listing and adding up the summaries of runs.

use backtrail_domain::{Facet, Outcome, RunQuery, SortKey};
use backtrail_store::Store;

use crate::support::{
    ANALYSER, add_run_with_summary, count_outdated, each_back_end, id, list, list_all,
};

/// A name that would break out of an SQL literal.
const QUOTED: &str = "c'; --";

/// Three runs, of which two start together and one is saved twice, and a trace that is no run.
fn add_sample_runs(store: &dyn Store) {
    for (name, start_ms, tokens) in [("a", 1, 30), ("b", 2, 10), (QUOTED, 2, 20)] {
        add_run_with_summary(store, name, |run| {
            run.start_unix_ms = start_ms;
            run.input_tokens = tokens;
            run.tools = vec![format!("tool {name}")];
        });
    }
    add_run_with_summary(store, "plain", |run| run.is_agent_run = false);
    add_run_with_summary(store, "a", |run| {
        run.start_unix_ms = 1;
        run.input_tokens = 30;
        run.outcome = Outcome::Error;
    });
}

#[test]
fn runs_are_sorted_and_paged() {
    each_back_end(|store| {
        add_sample_runs(store);
        assert_eq!(list_all(store), [QUOTED, "b", "a"]);

        let by_tokens = list(store, |query| {
            query.sort = SortKey::Tokens;
            query.ascending = true;
        });
        assert_eq!(by_tokens, ["b", QUOTED, "a"]);

        let first_page = store.runs(&RunQuery::newest(1)).unwrap();
        let rest = list(store, |query| query.after = first_page.next);
        assert_eq!(rest, ["b", "a"]);
        assert_eq!(store.runs(&RunQuery::newest(3)).unwrap().next, None);
    });
}

#[test]
fn runs_are_filtered() {
    each_back_end(|store| {
        add_sample_runs(store);

        let by_tool = list(store, |query| {
            query
                .facets
                .insert(Facet::Tool, vec![format!("tool {QUOTED}")]);
        });
        assert_eq!(by_tool, [QUOTED]);
        let failed = list(store, |query| {
            query
                .facets
                .insert(Facet::Outcome, vec!["error".to_owned()]);
        });
        assert_eq!(failed, ["a"]);
        let with_other_traces = list(store, |query| query.all_traces = true);
        assert_eq!(with_other_traces, [QUOTED, "b", "a", "plain"]);

        assert_eq!(store.find(&id("b").short()).unwrap(), [id("b")]);
    });
}

#[test]
fn runs_are_counted() {
    each_back_end(|store| {
        add_sample_runs(store);

        let stats = store.stats().unwrap();
        assert_eq!(stats.runs, 3);
        assert_eq!(stats.other_traces, 1);

        let total = store.overview(&RunQuery::newest(0)).unwrap().total;
        assert_eq!(total.runs, 3);
        assert_eq!(total.errors, 1);

        assert_eq!(count_outdated(store, ANALYSER), 0);
        assert_eq!(count_outdated(store, "another"), 4);
    });
}

#[test]
fn any_name_is_found_as_it_was_given() {
    let names = [
        "back\\slash\\",
        "line\nbreak\ttab",
        "\\N",
        "{p1:String}?",
        "nul\0",
        "急須",
    ];
    each_back_end(|store| {
        for name in names {
            add_run_with_summary(store, name, |run| run.user_id = Some(name.to_owned()));
        }
        for name in names {
            let found = list(store, |query| {
                query.facets.insert(Facet::UserId, vec![name.to_owned()]);
            });
            assert_eq!(found, [name]);
        }
    });
}

#[test]
fn runs_are_picked_from_many_ids() {
    each_back_end(|store| {
        add_sample_runs(store);
        let unknown = (0..7000).map(|number| id(&number.to_string()));
        let ids = unknown.chain([id("b")]).collect();
        assert_eq!(list(store, |query| query.ids = Some(ids)), ["b"]);
    });
}

#[test]
fn percentiles_are_by_nearest_rank() {
    each_back_end(|store| {
        for number in 1..=20 {
            add_run_with_summary(store, &number.to_string(), |run| {
                run.start_unix_ms = 1_800_000_000_000;
                run.duration_ms = number;
            });
        }
        let total = store.overview(&RunQuery::newest(0)).unwrap().total;
        assert_eq!((total.median_ms, total.p95_ms), (10, 19));
    });
}

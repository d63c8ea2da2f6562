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

//! Answers a query with one page of summaries.

use backtrail_domain::{Cursor, Page, RunQuery, SortKey, Summary};
use foldhash::HashMap;

use crate::catalogue::Catalogue;
use crate::contract::{ListedRun, keys_of};
use crate::error::Result;
use crate::scan;
use crate::search::ContentFilter;

/// Keeps a limit that means "all" within the range of SQL's `LIMIT`.
pub(crate) const MAX_LIMIT: usize = 1 << 30;

/// The first runs that pass, in the query's order: at least `wanted`, if there are that many.
pub(crate) fn select(
    catalogue: &dyn Catalogue,
    query: &RunQuery,
    wanted: usize,
) -> Result<Vec<ListedRun>> {
    match ContentFilter::for_query(query)? {
        Some(filter) => scan::search(catalogue, query, &filter, wanted),
        None => catalogue.list(query, query.after, wanted),
    }
}

pub(crate) fn load(catalogue: &dyn Catalogue, query: &RunQuery) -> Result<Page> {
    // One run more than the page holds shows whether another page follows.
    let wanted = query.limit.min(MAX_LIMIT) + 1;
    let mut listed = select(catalogue, query, wanted)?;

    let has_more = listed.len() >= wanted;
    listed.truncate(query.limit);
    let next = match listed.last() {
        Some(last) if has_more => Some(last.cursor),
        _ => None,
    };

    let runs = summaries_in_order(catalogue, &listed)?;
    Ok(Page { runs, next })
}

/// Leaves out a run that was deleted after it was listed.
pub(crate) fn summaries_in_order(
    catalogue: &dyn Catalogue,
    listed: &[ListedRun],
) -> Result<Vec<Summary>> {
    let summaries = catalogue.summaries_by_key(&keys_of(listed))?;
    let mut by_id: HashMap<_, _> = summaries
        .into_iter()
        .map(|run| (run.trace_id, run))
        .collect();
    Ok(listed
        .iter()
        .filter_map(|run| by_id.remove(&run.id))
        .collect())
}

/// Every back end gives its columns these names.
pub(crate) fn sort_column(sort: SortKey) -> &'static str {
    match sort {
        SortKey::Duration => "duration_ms",
        SortKey::Tokens => "tokens",
        SortKey::Cost => "cost_nano_usd",
        SortKey::Turns => "turns",
        _ => "start_ms",
    }
}

/// The query's order, to follow `ORDER BY` in any back end. Keys break ties, as they do in a cursor.
pub(crate) fn sort_order(query: &RunQuery) -> String {
    let column = sort_column(query.sort);
    let direction = if query.ascending { "ASC" } else { "DESC" };
    format!("{column} {direction}, key {direction}")
}

/// The condition that a run comes after the cursor in the query's order, in SQL that every back end takes.
pub(crate) fn after_cursor(query: &RunQuery, Cursor { value, tiebreak }: Cursor) -> String {
    let column = sort_column(query.sort);
    let beyond = if query.ascending { ">" } else { "<" };
    // The first clause is a plain range, which lets the database skip most rows.
    format!("{column} {beyond}= {value} AND ({column} <> {value} OR key {beyond} {tiebreak})")
}

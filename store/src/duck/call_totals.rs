//! The calls of each model and tool, which a run's row holds as a list.
//!
//! An item is its numbers and then its name, with a space after each number. A table with a row for
//! each would be simpler, but DuckDB's cost of saving is by the row.

use backtrail_domain::CallTotals;
use duckdb::Connection;
use foldhash::HashMap;

use super::filter::RunFilter;
use super::name_list;
use super::sql::select;
use crate::error::Result;
use crate::money::nano_usd;

const NUMBERS_PER_ITEM: usize = 5;

pub(super) fn to_list(totals: &[CallTotals]) -> String {
    name_list::join(totals.iter().map(|totals| {
        let CallTotals {
            name,
            calls,
            errors,
            tokens,
            unpriced,
            ..
        } = totals;
        let cost = nano_usd(totals.cost_usd).max(0);
        format!("{calls} {errors} {tokens} {unpriced} {cost} {name}")
    }))
}

/// Adds up `column` over the runs that pass. The names come in any order.
pub(super) fn load(
    connection: &Connection,
    filter: &RunFilter,
    column: &str,
) -> Result<Vec<CallTotals>> {
    let sql = format!(
        "SELECT {column}, count(*) FROM runs WHERE {} GROUP BY ALL",
        filter.condition()
    );
    let mut by_name: HashMap<String, CallTotals> = HashMap::default();
    select(connection, &sql, filter.parameters(), |row| {
        let list: String = row.get(0)?;
        let runs: u64 = row.get(1)?;
        for (name, numbers) in name_list::split(&list).filter_map(parse_item) {
            let [calls, errors, tokens, unpriced, cost] =
                numbers.map(|number| number.saturating_mul(runs));
            let totals = by_name.entry(name.to_owned()).or_default();
            totals.calls += calls;
            totals.errors += errors;
            totals.tokens = totals.tokens.saturating_add(tokens);
            totals.unpriced += unpriced;
            totals.cost_usd += cost as f64 / 1e9;
        }
        Ok(())
    })?;

    let named = by_name.into_iter().map(|(name, mut totals)| {
        totals.name = name;
        totals
    });
    Ok(named.collect())
}

fn parse_item(item: &str) -> Option<(&str, [u64; NUMBERS_PER_ITEM])> {
    let mut fields = item.splitn(NUMBERS_PER_ITEM + 1, ' ');
    let mut numbers = [0; NUMBERS_PER_ITEM];
    for number in &mut numbers {
        *number = fields.next()?.parse().ok()?;
    }
    Some((fields.next()?, numbers))
}

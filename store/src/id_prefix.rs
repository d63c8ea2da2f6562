//! Turns the first digits of a trace's id into the ranges of numbers to look in.

use std::ops::RangeInclusive;

use backtrail_domain::TraceId;

use crate::error::Result;

pub(crate) const MAX_MATCHES: usize = 5;

const FULL_ID_DIGITS: usize = 32;
/// Some tracers have 64-bit ids. They are stored padded with zeros, which users do not type.
const SHORT_ID_DIGITS: usize = 16;

pub(crate) fn find(
    prefix: &str,
    ids_within: impl Fn(RangeInclusive<u128>) -> Result<Vec<TraceId>>,
) -> Result<Vec<TraceId>> {
    for digits in [FULL_ID_DIGITS, SHORT_ID_DIGITS] {
        let Some(range) = numbers_with_prefix(prefix, digits) else {
            break;
        };
        let ids = ids_within(range)?;
        if !ids.is_empty() {
            return Ok(ids);
        }
    }
    Ok(Vec::new())
}

/// The numbers of this many hex digits that start with `prefix`. `None` if there are none.
fn numbers_with_prefix(prefix: &str, digits: usize) -> Option<RangeInclusive<u128>> {
    if prefix.len() > digits {
        return None;
    }
    let min = u128::from_str_radix(&format!("{prefix:0<digits$}"), 16).ok()?;
    let max = u128::from_str_radix(&format!("{prefix:f<digits$}"), 16).ok()?;
    Some(min..=max)
}

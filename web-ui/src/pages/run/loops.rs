//! Finds the rows of the span tree that only repeat the first round of a stall.

use std::collections::HashMap;
use std::ops::Range;

use backtrail_domain::Run;

use super::outline::Row;
use super::turns::{Turn, Turns, loop_period};

pub(super) struct Loop {
    /// The rows of every round but the first.
    pub(super) rows: Range<usize>,
    /// The first and the last step in those rows.
    pub(super) steps: (usize, usize),
    /// With the first.
    pub(super) rounds: usize,
}

impl Loop {
    /// How a URL names it among what is folded or opened.
    pub(super) fn id(&self) -> String {
        format!("loop{}", self.steps.0)
    }
}

/// By their first row.
pub(super) fn find(run: &Run, rows: &[Row]) -> HashMap<usize, Loop> {
    if !run.summary.stalled {
        return HashMap::new();
    }
    let row_of_step: HashMap<usize, usize> = (0..)
        .zip(rows)
        .filter_map(|(index, row)| Some((row.step_number?, index)))
        .collect();

    let turns = Turns::of(run);
    let mut loops = HashMap::new();
    for level in turns.levels() {
        for group in level.chunk_by(|a, b| turns.is_stalled(a) && turns.is_stalled(b)) {
            if let Some(period) = loop_period(group)
                && let Some(found) = locate(
                    run,
                    rows,
                    &row_of_step,
                    &group[period..],
                    group.len().div_ceil(period),
                )
            {
                loops.insert(found.rows.start, found);
            }
        }
    }
    loops
}

/// `None` if other work lies between the repeats, which folding would hide.
fn locate(
    run: &Run,
    rows: &[Row],
    row_of_step: &HashMap<usize, usize>,
    repeats: &[Turn],
    rounds: usize,
) -> Option<Loop> {
    let mut numbers: Vec<usize> = repeats
        .iter()
        .flat_map(Turn::steps)
        .map(|step| step.number)
        .collect();
    numbers.sort_unstable();
    let indices = numbers
        .iter()
        .filter_map(|number| row_of_step.get(number).copied());
    let mut start = indices.clone().min()?;
    let last = indices.max()?;

    // A framework may put spans of its own around each step.
    let depth = rows[start..=last].iter().map(|row| row.depth).min()?;
    while rows[start].depth > depth {
        start = start.checked_sub(1)?;
    }
    let belongs_to_last =
        |row: &&Row| row.depth > rows[last].depth || row.depth > depth && row.step_number.is_none();
    let end = last + 1 + rows[last + 1..].iter().take_while(belongs_to_last).count();

    let is_repeat = |number: usize| {
        let mut enclosing = std::iter::successors(Some(number), |number| {
            run.step(*number)?.inside.filter(|outer| outer < number)
        });
        enclosing.any(|number| numbers.binary_search(&number).is_ok())
    };
    let is_all_repeats = rows[start..end]
        .iter()
        .all(|row| row.step_number.is_none_or(is_repeat));
    is_all_repeats.then_some(Loop {
        rows: start..end,
        steps: (*numbers.first()?, *numbers.last()?),
        rounds,
    })
}

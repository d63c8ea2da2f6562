//! Groups a run's steps into turns, and finds the turns that go round in a loop.

use std::collections::{HashMap, HashSet};

use backtrail_domain::{Run, Step};

use crate::pages::run::search::Search;

/// How many levels of sub-agents within sub-agents are shown and searched.
pub(super) const MAX_NESTING: usize = 6;
/// Fewer repetitions than this are not folded into a loop.
const MIN_LOOP_ROUNDS: usize = 3;

/// A model call with the tool calls that follow it, or a tool call that follows no model call.
#[derive(Clone)]
pub(super) struct Turn<'a> {
    /// Never empty.
    steps: Vec<&'a Step>,
}

impl<'a> Turn<'a> {
    pub(super) fn steps(&self) -> &[&'a Step] {
        &self.steps
    }

    pub(super) fn first_step(&self) -> &'a Step {
        self.steps[0]
    }

    pub(super) fn model_step(&self) -> Option<&'a Step> {
        let first_step = self.first_step();
        first_step.model().is_some().then_some(first_step)
    }

    pub(super) fn tool_steps(&self) -> &[&'a Step] {
        match self.model_step() {
            Some(_) => &self.steps[1..],
            None => &self.steps,
        }
    }

    fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tool_steps().iter().map(|step| step.name())
    }
}

/// All the turns of a run.
pub(super) struct Turns<'a> {
    /// By the number of the tool step that they ran inside. The top level is under `None`.
    by_parent: HashMap<Option<usize>, Vec<Turn<'a>>>,
    /// The numbers of the steps that some stall finding cites.
    stalled_steps: HashSet<usize>,
}

impl<'a> Turns<'a> {
    pub(super) fn of(run: &'a Run) -> Self {
        let findings = run.summary.findings.iter();
        let stalled_steps = findings
            .filter(|finding| finding.kind.is_stall())
            .flat_map(|finding| finding.steps.iter().copied())
            .collect();
        Self {
            by_parent: group_into_turns(&run.steps),
            stalled_steps,
        }
    }

    pub(super) fn top_level(&self) -> &[Turn<'a>] {
        self.by_parent.get(&None).map_or(&[], Vec::as_slice)
    }

    /// The top level, and the turns inside each tool step.
    pub(super) fn levels(&self) -> impl Iterator<Item = &[Turn<'a>]> {
        self.by_parent.values().map(Vec::as_slice)
    }

    /// The turns of the sub-agents that ran inside a tool step.
    pub(super) fn inside(&self, step: &Step) -> &[Turn<'a>] {
        let turns = self.by_parent.get(&Some(step.number));
        turns.map_or(&[], Vec::as_slice)
    }

    /// The top-level turns that have a match in their own steps or in those nested inside them.
    pub(super) fn matching(&self, search: &Search) -> Vec<Turn<'a>> {
        self.top_level()
            .iter()
            .filter(|turn| self.has_match(turn, search, 0))
            .cloned()
            .collect()
    }

    /// Whether the turn's model call asked for tools, and all of those calls are part of a stall.
    pub(super) fn is_stalled(&self, turn: &Turn) -> bool {
        let tool_steps = turn.tool_steps();
        if turn.model_step().is_none() || tool_steps.is_empty() {
            return false;
        }
        tool_steps
            .iter()
            .all(|step| self.stalled_steps.contains(&step.number))
    }

    fn has_match(&self, turn: &Turn, search: &Search, depth: usize) -> bool {
        if depth > MAX_NESTING {
            return false;
        }
        turn.steps.iter().any(|step| {
            let mut nested_turns = self.inside(step).iter();
            search.matches_step(step)
                || nested_turns.any(|nested| self.has_match(nested, search, depth + 1))
        })
    }
}

fn group_into_turns(steps: &[Step]) -> HashMap<Option<usize>, Vec<Turn<'_>>> {
    let mut by_parent: HashMap<_, Vec<Turn>> = HashMap::new();
    // The steps of agents that run in parallel are interleaved, so each lane has a latest turn of
    // its own. This holds the index of that turn among its siblings.
    let mut latest_turns: HashMap<_, usize> = HashMap::new();
    for step in steps {
        let siblings = by_parent.entry(step.inside).or_default();
        let lane = (step.inside, step.lane);
        if step.tool().is_some()
            && let Some(&latest) = latest_turns.get(&lane)
            && siblings[latest].model_step().is_some()
        {
            siblings[latest].steps.push(step);
        } else {
            latest_turns.insert(lane, siblings.len());
            siblings.push(Turn { steps: vec![step] });
        }
    }
    by_parent
}

/// How many of these consecutive stalled turns make one round of their loop, or `None` if they are
/// too few to be a loop. If the tools that they call follow no pattern, each turn is a round.
pub(super) fn loop_period(turns: &[Turn]) -> Option<usize> {
    if turns.len() < MIN_LOOP_ROUNDS {
        return None;
    }
    let max_period = turns.len() / MIN_LOOP_ROUNDS;
    let period = (1..=max_period).find(|period| repeats_every(*period, turns));
    Some(period.unwrap_or(1))
}

fn repeats_every(period: usize, turns: &[Turn]) -> bool {
    let mut pairs = turns.iter().zip(&turns[period..]);
    pairs.all(|(earlier, later)| earlier.tool_names().eq(later.tool_names()))
}

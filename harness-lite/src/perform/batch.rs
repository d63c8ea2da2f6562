//! The tool calls of one turn, one after another or side by side.

use std::{panic, thread};

use backtrail_domain::Outcome;

use super::{Actor, Driver, Halt};
use crate::machine::{FinishedCall, ToolEffect, ToolOutcome};
use crate::rules::Rules;

const MAX_PARALLEL_CALLS: usize = 16;

impl Driver<'_> {
    /// Returns the calls in the order given, whichever finished first.
    pub(super) fn call_tools(
        &self,
        calls: Vec<ToolEffect>,
        actor: Actor,
    ) -> Result<Vec<FinishedCall>, Halt> {
        // An interceptor is promised one effect at a time.
        let may_overlap = actor.revision.definition.parallel_tools && self.interceptor.is_none();
        let outcomes = if may_overlap && calls.len() > 1 {
            self.call_in_parallel(&calls, actor)?
        } else {
            self.call_in_order(&calls, actor)?
        };

        let finished = calls
            .into_iter()
            .zip(outcomes)
            .map(|(call, outcome)| FinishedCall { call, outcome });
        Ok(finished.collect())
    }

    /// The first call that halts holds up those after it.
    fn call_in_order(&self, calls: &[ToolEffect], actor: Actor) -> Result<Vec<ToolOutcome>, Halt> {
        calls
            .iter()
            .map(|call| self.call_tool(call, self.place_now(actor), actor))
            .collect()
    }

    /// A call that halts does not hold up the others.
    fn call_in_parallel(
        &self,
        calls: &[ToolEffect],
        actor: Actor,
    ) -> Result<Vec<ToolOutcome>, Halt> {
        let mut results = Vec::new();
        for group in calls.chunks(MAX_PARALLEL_CALLS) {
            results.extend(self.call_on_threads(group, actor));
        }

        // Only the first halt is reported, so an urgent one goes to the front.
        let first_that = |test: fn(&Halt) -> bool| {
            results
                .iter()
                .position(|result| result.as_ref().is_err_and(test))
        };
        let mut urgent = first_that(is_urgent);
        if actor.revision.definition.rules >= Rules::Second {
            urgent = urgent.or_else(|| first_that(is_wait));
        }
        if let Some(index) = urgent {
            results.swap(0, index);
        }
        results.into_iter().collect()
    }

    fn call_on_threads(
        &self,
        calls: &[ToolEffect],
        actor: Actor,
    ) -> Vec<Result<ToolOutcome, Halt>> {
        let first_place = self.place_now(actor);
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for (index, call) in calls.iter().enumerate() {
                // Starts a nanosecond apart keep the calls in the model's order in the trace.
                let mut place = first_place.clone();
                place.start_ns += index as u64;
                threads.push(scope.spawn(move || self.call_tool(call, place, actor)));
            }
            threads.into_iter().map(join).collect()
        })
    }
}

/// A fault or an effect in doubt matters more than a wait for approval.
fn is_urgent(halt: &Halt) -> bool {
    match halt {
        Halt::Fault(_) => true,
        Halt::Stop(ending) => ending.outcome == Outcome::Uncertain,
    }
}

/// A wait for approval matters more than a cap or a failure, since the run is listed by its ending.
fn is_wait(halt: &Halt) -> bool {
    matches!(halt, Halt::Stop(ending) if ending.outcome == Outcome::Waiting)
}

/// Passes a tool's panic on, as if the tool had run on this thread.
fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    match thread.join() {
        Ok(value) => value,
        Err(payload) => panic::resume_unwind(payload),
    }
}

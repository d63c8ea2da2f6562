//! From the facts of single spans to a run, by rules that name no framework.
//!
//! Invariant: every tie is broken by the spans' times and places in the tree, never by the order
//! in which they arrived.

mod calls;
mod delegation;
mod draft;
mod exception;
mod lanes;
mod layout;
mod outcome;
mod recovery;
mod requests;
mod stack;
mod steps;
mod summary;

use backtrail_domain::{Run, Step};

use self::layout::Layout;
use self::steps::Steps;
use crate::prices::Pricer;
use crate::{Clock, RunReader, Settings, detect};

/// The steps alone, which spares the detectors' time.
pub(crate) fn steps(reader: &RunReader, settings: &Settings) -> Vec<Step> {
    let layout = Layout::new(reader);
    find_steps(&layout, &mut Pricer::new(&settings.prices)).into_vec()
}

fn find_steps(layout: &Layout, pricer: &mut Pricer) -> Steps {
    let mut drafts = calls::find(layout);
    recovery::restore_dropped_replies(layout, &mut drafts);
    lanes::assign(layout, &mut drafts);
    requests::link(layout, &mut drafts);
    Steps::number(layout, drafts, pricer)
}

pub(crate) fn run(reader: &RunReader, settings: &Settings, clock: Clock) -> Run {
    let layout = Layout::new(reader);
    let mut pricer = Pricer::new(&settings.prices);
    let steps = find_steps(&layout, &mut pricer);

    let ending = outcome::decide(&layout, &steps, settings, clock);
    let summary = summary::summarise(&layout, &steps, &ending, settings, &mut pricer);

    let attempts_of = |step: &Step| {
        let own_facts = steps.outermost_span(step).and_then(|span| layout.own(span));
        own_facts.map_or(1, |own| own.attempts)
    };
    let circumstances = detect::Circumstances {
        idle: ending.idle,
        exception: exception::of(&layout, &ending),
        attempts: steps.iter().map(attempts_of).collect(),
    };

    let mut run = Run::new(summary, steps.into_vec());
    run.review_at_ns = ending.review_at_ns;
    detect::review(&mut run, &circumstances, &settings.detectors);
    run
}

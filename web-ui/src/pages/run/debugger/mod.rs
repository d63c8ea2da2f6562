//! The debugger: a run's state just before each step, and replaying or forking from there.

mod family;
mod rerun;

use backtrail_domain::{Run, Step, text};
use backtrail_service::replay::Checkpoint;
use backtrail_service::{Result, Service};
use leptos::prelude::*;

use super::outline::Outline;
use super::{frame, prompt};
use crate::params::Params;
use crate::parts::content::Clip;
use crate::parts::elements::{empty_state, figure};
use crate::parts::steps;
use crate::urls;

const MAX_CONTENT_CHARS: usize = 4000;

pub(super) fn view(service: &Service, outline: &Outline, params: &Params) -> Result<AnyView> {
    let run = &outline.recording.run;
    let step_number = outline.selected(params)?.step_number().unwrap_or(1);
    let step = run.step(step_number);
    let checkpoint = Checkpoint::before(&outline.recording, step_number);
    let (Some(step), Some(checkpoint)) = (step, checkpoint) else {
        return Ok(empty_state(
            "No checkpoints",
            "This trace has no model call and no tool call.",
        ));
    };

    let clip = if params.has("full") {
        Clip::NEVER
    } else {
        let path = urls::debugger(run.summary.trace_id);
        let full_url = format!("{path}?step={step_number}&full=1");
        Clip::after(MAX_CONTENT_CHARS, full_url)
    };
    let clip = clip.for_step(run.summary.trace_id, Some(step_number));
    let family = family::view(service, &run.summary)?;

    // `selection.js` replaces the `data-checkpoint` regions as the scrubber moves.
    let panes = view! {
        <div class="panes">
            <div class="pane debugger">
                {scrubber(run, step_number)}
                {checkpoint_state(run, step, &checkpoint, &clip)}
            </div>
            {frame::divider()}
            <aside class="pane detail" id="fork" data-checkpoint aria-label="Replay and fork">
                {rerun::view(&run.summary, step, &checkpoint)}
                {family}
            </aside>
        </div>
    };
    Ok(panes.into_any())
}

fn scrubber(run: &Run, step_number: usize) -> AnyView {
    view! {
        <form class="scrubber" action=urls::debugger(run.summary.trace_id)>
            <label for="scrub">"Checkpoint"</label>
            <input
                id="scrub"
                type="range"
                name="step"
                min="1"
                max=run.steps.len()
                value=step_number
                data-scrub
            />
        </form>
    }
    .into_any()
}

fn checkpoint_state(run: &Run, step: &Step, checkpoint: &Checkpoint, clip: &Clip) -> AnyView {
    view! {
        <div
            class="scrolls"
            id="state"
            data-checkpoint
            tabindex="0"
            role="region"
            aria-label="State at the checkpoint"
        >
            <div class="line">
                <span class="muted">"Just before"</span>
                {steps::badge(step)}
                <strong>{text::excerpt(step.name(), 80)}</strong>
                <span class="gist">{steps::gist(step)}</span>
            </div>
            <dl class="figures">
                {figure("Step", format!("{} of {}", step.number, run.steps.len()))}
                {figure("Turns used", checkpoint.turns_used)}
                {figure("Tokens used", text::number(checkpoint.tokens_used))}
            </dl>
            {prompt::messages(&checkpoint.prompt, clip)}
        </div>
    }
    .into_any()
}

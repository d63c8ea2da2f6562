//! What deserves attention in a run: findings, a failure, a pending decision, notes, and problems
//! with the trace itself.

use backtrail_domain::{Finding, FindingKind, Mark, Note, Outcome, Summary, text};
use leptos::prelude::*;

use super::StepUrl;
use crate::parts::elements::{list, select_link};
use crate::parts::labels::{self, Tone};

const MAX_STEP_LINKS: usize = 6;

pub(super) fn view(
    run: &Summary,
    notes: &[Note],
    decide_link: Option<AnyView>,
    problem_link: fn(&Summary, &Finding) -> Option<AnyView>,
    step_url: StepUrl,
) -> AnyView {
    view! {
        <div class="findings">
            {list(run.findings.iter().map(|finding| finding_notice(finding, problem_link(run, finding), step_url)))}
            {failure_notice(run)}
            {waiting_notice(run, decide_link)}
            {price_notice(run)}
            {list(notes.iter().map(|note| note_notice(note, step_url)))}
            {list(run.problems.iter().map(|problem| notice(Tone::Plain, "Trace", problem)))}
        </div>
    }
    .into_any()
}

fn notice(tone: Tone, title: &'static str, message: &str) -> AnyView {
    view! {
        <div class=format!("finding {tone}")>
            <strong>{title}</strong>
            <p>{message.to_owned()}</p>
        </div>
    }
    .into_any()
}

fn finding_notice(finding: &Finding, problem_link: Option<AnyView>, step_url: StepUrl) -> AnyView {
    let innermost_frame = finding
        .exception
        .as_ref()
        .and_then(|exception| exception.own_frame.as_ref().or(exception.frames.first()));
    let innermost_frame =
        innermost_frame.map(|frame| view! { <code class="frame">{format!("at {frame}")}</code> });
    let waste = describe_waste(finding).map(|waste| {
        view! { <span class="muted">{format!(" Wasted {waste}.")}</span> }
    });
    view! {
        <div class=format!("finding {}", Tone::of_finding(finding.kind))>
            <strong>{labels::finding_title(finding.kind)}</strong>
            <p>{finding.message.clone()}{waste}{innermost_frame}</p>
            {step_links(&finding.steps, step_url)}
            {onset_link(finding, step_url)}
            {problem_link}
        </div>
    }
    .into_any()
}

fn describe_waste(finding: &Finding) -> Option<String> {
    let mut amounts = Vec::new();
    if finding.wasted_tokens > 0 {
        amounts.push(format!("{} tokens", text::number(finding.wasted_tokens)));
    }
    if finding.wasted_usd.is_some_and(|usd| usd > 0.0) {
        amounts.push(text::money(finding.wasted_usd));
    }
    if finding.wasted_ms > 0 {
        amounts.push(labels::milliseconds(finding.wasted_ms));
    }
    (!amounts.is_empty()).then(|| amounts.join(", "))
}

fn step_links(steps: &[usize], step_url: StepUrl) -> AnyView {
    // A single step needs no link here, because the onset link leads to it.
    let linked_steps = if steps.len() > 1 { steps } else { &[] };
    let links = linked_steps.iter().take(MAX_STEP_LINKS).map(|&step| {
        let label = format!("Step {step}");
        view! { <a class="step" href=step_url(step) data-select aria-label=label>{step}</a> }
            .into_any()
    });
    let ellipsis = (steps.len() > MAX_STEP_LINKS).then_some("…");
    view! { <span class="steps">{list(links)}{ellipsis}</span> }.into_any()
}

fn onset_link(finding: &Finding, step_url: StepUrl) -> Option<AnyView> {
    let onset = finding.onset?;
    let label = if finding.steps.len() > 1 {
        format!("Began at step {onset}")
    } else {
        format!("Go to step {onset}")
    };
    Some(select_link(step_url(onset), "button", label))
}

fn failure_notice(run: &Summary) -> Option<AnyView> {
    let has_crash = run
        .findings
        .iter()
        .any(|finding| finding.kind == FindingKind::Crash);
    let is_explained_by_finding = has_crash
        || run.outcome == Outcome::TurnCap
        || run.stop_reason.as_deref() == Some("stalled");
    if is_explained_by_finding {
        return None;
    }
    Some(notice(Tone::Bad, "Failed", run.error.as_deref()?))
}

fn waiting_notice(run: &Summary, decide_link: Option<AnyView>) -> Option<AnyView> {
    let message = match run.outcome {
        Outcome::Waiting if run.replay.needs_program => "The agent stopped to ask a person.",
        Outcome::Waiting | Outcome::Uncertain if decide_link.is_none() => {
            "A call waits for a person. It is decided where the run's journal is."
        }
        Outcome::Waiting => "A call waits for approval.",
        Outcome::Uncertain => "A call may or may not have taken effect.",
        _ => return None,
    };
    let notice = view! {
        <div class="finding info">
            <strong>"Needs you"</strong>
            <p>{message}</p>
            {decide_link}
        </div>
    };
    Some(notice.into_any())
}

fn price_notice(run: &Summary) -> Option<AnyView> {
    let models = run.unpriced_models.join(", ");
    if models.is_empty() {
        return None;
    }
    let lines = run
        .missing_prices()
        .into_iter()
        .map(|line| view! { " " <code>{line}</code> }.into_any());
    let notice = view! {
        <div class="finding plain">
            <strong>"No price"</strong>
            <p>
                {format!("The cost leaves out {models}. Add under ")}
                <code>"[prices]"</code>
                " in the configuration, in dollars for a million tokens:"
                {list(lines)}
            </p>
        </div>
    };
    Some(notice.into_any())
}

fn note_notice(note: &Note, step_url: StepUrl) -> AnyView {
    let title = match note.mark {
        Some(Mark::Good) => "Marked good",
        Some(Mark::Bad) => "Marked bad",
        None => "Note",
    };
    let step_link = note
        .step
        .map(|step| select_link(step_url(step), "button", format!("Go to step {step}")));
    view! {
        <div class="finding plain">
            <strong>{title}</strong>
            <p>{text::excerpt(&note.text, 300)}</p>
            {step_link}
        </div>
    }
    .into_any()
}

//! Two runs side by side, with their steps aligned.

use axum::response::Response;
use backtrail_domain::{Facet, RunQuery, Summary, text};
use backtrail_service::{Pair, Recording, Result, RunDiff, Service, diff};
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::elements::{button_link, empty_state, figure, labelled_box, list};
use crate::parts::word_diff::word_diff;
use crate::parts::{labels, layout, steps};
use crate::urls;

const PAIRS_PER_PAGE: usize = 200;
const MAX_SUGGESTIONS: usize = 50;
/// How many matching pairs are shown before the first difference, when the page opens on it.
const CONTEXT_PAIRS: usize = 10;

pub(super) fn page(service: &Service, params: &Params) -> Result<Response> {
    let body = match (params.get("a"), params.get("b")) {
        (Some(a), Some(b)) => match (service.recording(a), service.recording(b)) {
            (Ok(a), Ok(b)) => Comparison::new(&a, &b).view(params)?,
            // The form stays, so that the name can be mended.
            (Err(error), _) | (_, Err(error)) => {
                let message = format!(
                    "{}. Choose one from the list.",
                    labels::humanise(&error.cause)
                );
                view! { <p class="notice bad" role="alert">{message}</p> }.into_any()
            }
        },
        _ => empty_state(
            "Compare two runs",
            "Their steps are aligned, even across frameworks.",
        ),
    };
    let suggestions = suggested_runs(service, params)?;
    let content = view! {
        <div class="page diff">
            <header class="titled">
                <h1>"Diff"</h1>
                <form class="filters" action="/diff">
                    {run_field("Run A", "a", params)}
                    {run_field("Run B", "b", params)}
                    {suggestions}
                    <button>"Compare"</button>
                </form>
            </header>
            {body}
        </div>
    };
    Ok(layout::page("Diff", None, content.into_any()))
}

fn run_field(label: &'static str, name: &'static str, params: &Params) -> AnyView {
    view! {
        <label class="field">
            <span>{label}</span>
            <input name=name value=params.text(name) list="suggested-runs" placeholder="Choose, or give an id" autocomplete="off"/>
        </label>
    }
    .into_any()
}

/// The newest runs, of the same agent as run A if that has been chosen.
fn suggested_runs(service: &Service, params: &Params) -> Result<AnyView> {
    let mut query = RunQuery::newest(MAX_SUGGESTIONS);
    if let Some(run) = params.get("a").and_then(|name| service.summary(name).ok()) {
        query = query.with(Facet::Agent, run.name);
    }
    let options = service.list(&query)?.runs.into_iter().map(|run| {
        let task = text::excerpt(run.task.as_deref().unwrap_or_default(), 60);
        let label = format!(
            "{} · {} · {task}",
            text::excerpt(&run.name, 30),
            run.outcome
        );
        view! { <option value=run.trace_id.to_string()>{label}</option> }.into_any()
    });
    Ok(view! { <datalist id="suggested-runs">{list(options)}</datalist> }.into_any())
}

/// The discriminant is the side's index in the arrays of a [`Pair`].
#[derive(Clone, Copy, PartialEq)]
enum Side {
    A = 0,
    B = 1,
}

struct Comparison<'a> {
    a: &'a Recording,
    b: &'a Recording,
    diff: RunDiff,
}

impl<'a> Comparison<'a> {
    fn new(a: &'a Recording, b: &'a Recording) -> Self {
        let diff = diff(a, b);
        Self { a, b, diff }
    }

    fn view(&self, params: &Params) -> Result<AnyView> {
        let pair_count = self.diff.pairs.len();
        let first_divergence = self.diff.first_divergence.unwrap_or(0);
        let default_start = first_divergence.saturating_sub(CONTEXT_PAIRS);
        let start = params
            .number("from")?
            .unwrap_or(default_start)
            .min(pair_count);
        let end = (start + PAIRS_PER_PAGE).min(pair_count);

        let page_link = |start: usize, label: &str| {
            button_link(params.with("from", start).to_url("/diff"), label)
        };
        let earlier_start = start.saturating_sub(PAIRS_PER_PAGE);
        let earlier_link = (start > 0).then(|| page_link(earlier_start, "Earlier steps"));
        let later_link = (end < pair_count).then(|| page_link(end, "Later steps"));

        let content = view! {
            <div class="sides">
                {run_card("A", &self.diff.a)}
                {run_card("B", &self.diff.b)}
            </div>
            {self.verdict()}
            {earlier_link}
            {list((start..end).map(|index| self.row(index)))}
            {later_link}
        };
        Ok(content.into_any())
    }

    fn verdict(&self) -> AnyView {
        match self.diff.first_divergence {
            Some(index) => divergence_notice(&self.diff.pairs[index]),
            None => view! {
                <p class="notice good">
                    "The runs take the same steps, with the same prompts, calls and results."
                </p>
            }
            .into_any(),
        }
    }

    fn row(&self, index: usize) -> AnyView {
        let pair = &self.diff.pairs[index];
        let is_first_divergence = self.diff.first_divergence == Some(index);
        let changes = pair.changes.iter().map(|change| {
            let label = labels::humanise(change.field);
            let sides = word_diff(&change.a, &change.b);
            list(sides.map(|side| labelled_box("change", &label, side)))
        });
        view! {
            <div
                class="sides pair"
                class:differs=pair.differs()
                id=is_first_divergence.then_some("first")
                data-reveal=is_first_divergence
            >
                {self.step_line(pair, Side::A)}
                {self.step_line(pair, Side::B)}
                {list(changes)}
            </div>
        }
        .into_any()
    }

    fn step_line(&self, pair: &Pair, side: Side) -> AnyView {
        let (run, step_number) = match side {
            Side::A => (&self.a.run, pair.a),
            Side::B => (&self.b.run, pair.b),
        };
        let Some(step) = step_number.and_then(|number| run.step(number)) else {
            return view! { <div class="absent"></div> }.into_any();
        };

        let url = format!("{}?step={}", urls::run(run.summary.trace_id), step.number);
        // The keys stop once in each row, on its leftmost step.
        let is_keyboard_stop = side == Side::A || pair.a.is_none();
        view! {
            <a class="line" href=url data-item=is_keyboard_stop>
                {steps::badge(step)}
                {steps::name(step, 60)}
                <span class="gist">{steps::gist(step)}</span>
                <span class="muted">{tokens_and_duration(pair, side)}</span>
            </a>
        }
        .into_any()
    }
}

fn run_card(side_label: &'static str, run: &Summary) -> AnyView {
    view! {
        <section class="card">
            <header>
                <span class="chip plain">{side_label}</span>
                <h2><a href=urls::run(run.trace_id)>{text::excerpt(&run.name, 60)}</a></h2>
                <code class="muted">{run.trace_id.short()}</code>
                {labels::replay_or_fork_chip(run)}
                {labels::outcome(run)}
                {labels::finding_chips(run)}
            </header>
            <dl class="figures">
                {figure("Turns", labels::turn_gauge(run))}
                {figure("Tokens", run.tokens())}
                {figure("Cost", run.cost())}
                {figure("Duration", labels::run_duration(run))}
            </dl>
        </section>
    }
    .into_any()
}

fn divergence_notice(pair: &Pair) -> AnyView {
    let step_number = pair.a.or(pair.b).unwrap_or(0);
    let step_name = text::excerpt(&pair.name, 60);
    let changed_fields: Vec<_> = pair.changes.iter().map(|change| change.field).collect();
    let difference = if changed_fields.is_empty() {
        "only one run has this step".to_owned()
    } else {
        format!("changed {}", changed_fields.join(", "))
    };
    view! {
        <p class="notice warn">
            <a href="#first">{format!("The runs part at step {step_number}")}</a>
            {format!(", {step_name}: {difference}.")}
        </p>
    }
    .into_any()
}

fn tokens_and_duration(pair: &Pair, side: Side) -> String {
    let mut amounts = Vec::new();
    let tokens = pair.tokens[side as usize];
    if tokens > 0 {
        amounts.push(format!("{} tokens", text::number(tokens)));
    }
    if pair.is_timed {
        amounts.push(labels::milliseconds(pair.duration_ms[side as usize]));
    }
    amounts.join(" · ")
}

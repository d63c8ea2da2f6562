//! A run as turns: what the model said, and the calls that it made.

use std::collections::HashMap;

use backtrail_domain::{Part, Run, Step, text};
use backtrail_service::{Recording, Retrieval};
use leptos::prelude::*;

use super::item::with_step;
use super::search::Search;
use super::turns::{MAX_NESTING, Turn, Turns, loop_period};
use crate::params::Params;
use crate::parts::content::Clip;
use crate::parts::elements::{button_link, collapsed, empty_state, list};
use crate::parts::steps;
use crate::urls;

const TURNS_PER_PAGE: usize = 50;
const MAX_MODEL_CHARS: usize = 3000;
const MAX_TOOL_CHARS: usize = 600;

pub(super) struct Transcript<'a> {
    recording: &'a Recording,
    run: &'a Run,
    /// By the number of the step that each came before. Those after the last are under `None`.
    retrievals: HashMap<Option<usize>, Vec<Retrieval>>,
    turns: Turns<'a>,
    mode: Mode<'a>,
    selected_step: Option<usize>,
}

#[derive(Clone, Copy)]
enum Mode<'a> {
    /// Split into pages and clipped, with links to the rest.
    Served(&'a Params),
    /// Shows everything, since there is no server to ask for more.
    Standalone,
}

/// The link to a step within a standalone page.
pub(super) fn step_anchor(number: usize) -> String {
    format!("#step-{number}")
}

impl<'a> Transcript<'a> {
    pub(super) fn served(
        recording: &'a Recording,
        params: &'a Params,
        selected_step: Option<usize>,
    ) -> Self {
        Self {
            recording,
            run: &recording.run,
            retrievals: retrievals_by_next_step(recording),
            turns: Turns::of(&recording.run),
            mode: Mode::Served(params),
            selected_step,
        }
    }

    pub(super) fn standalone(recording: &'a Recording) -> Self {
        Self {
            recording,
            run: &recording.run,
            retrievals: retrievals_by_next_step(recording),
            turns: Turns::of(&recording.run),
            mode: Mode::Standalone,
            selected_step: None,
        }
    }

    /// The transcript in its scrolling container.
    pub(super) fn pane(&self) -> AnyView {
        view! { <div class="scrolls transcript" id="transcript" data-live>{self.view()}</div> }
            .into_any()
    }

    pub(super) fn view(&self) -> AnyView {
        let search = self
            .params()
            .and_then(|params| Search::from_params(self.recording, params));
        let turns = match &search {
            Some(search) => self.turns.matching(search),
            None => self.turns.top_level().to_vec(),
        };
        if turns.is_empty() {
            let explanation = match search {
                Some(_) => "No step of this run matches the search.",
                None => "This trace has no model call and no tool call.",
            };
            return empty_state("No turns", explanation);
        }

        let pages: Vec<_> = turns.chunks(self.turns_per_page()).collect();
        let page = self.page_number(&turns).clamp(1, pages.len());
        let last_retrievals = (page == pages.len()).then(|| self.retrievals_before(None));
        let task = if page == 1 && search.is_none() {
            self.task_bubble(&turns[0])
        } else {
            None
        };
        let earlier_link = (page > 1).then(|| self.page_link(page - 1, "Earlier turns"));
        let later_link = (page < pages.len()).then(|| self.page_link(page + 1, "Later turns"));
        view! {
            {task}
            {earlier_link}
            {self.turns_with_loops_folded(pages[page - 1], 0)}
            {last_retrievals}
            {later_link}
        }
        .into_any()
    }

    fn params(&self) -> Option<&'a Params> {
        match self.mode {
            Mode::Served(params) => Some(params),
            Mode::Standalone => None,
        }
    }

    fn turns_per_page(&self) -> usize {
        match self.mode {
            Mode::Served(_) => TURNS_PER_PAGE,
            Mode::Standalone => usize::MAX,
        }
    }

    /// Counted from 1: the page that the URL asks for, or else the one with the selected step.
    fn page_number(&self, turns: &[Turn]) -> usize {
        if let Some(params) = self.params()
            && let Ok(Some(page)) = params.number("page")
        {
            return page;
        }
        let Some(selected_step) = self.selected_step else {
            return 1;
        };
        let selected_turn = turns
            .iter()
            .rposition(|turn| turn.first_step().number <= selected_step);
        selected_turn.unwrap_or(0) / self.turns_per_page() + 1
    }

    fn page_link(&self, page: usize, label: &str) -> Option<AnyView> {
        let url = self.params()?.with("page", page).to_url(&self.path());
        Some(button_link(url, label))
    }

    /// For a trace that has the task, but not among the first turn's messages.
    fn task_bubble(&self, first_turn: &Turn) -> Option<AnyView> {
        if !self
            .recording
            .user_messages(first_turn.first_step())
            .is_empty()
        {
            return None;
        }
        let task = self.run.summary.task.as_ref()?;
        Some(view! { <div class="bubble user">{Clip::NEVER.prose(task)}</div> }.into_any())
    }

    fn user_bubbles(&self, step: &Step) -> AnyView {
        let clip = self.clip(step);
        list(self.recording.user_messages(step).iter().map(|message| {
            let parts = list(message.parts.iter().map(|part| clip.part(part)));
            view! { <div class="bubble user">{parts}</div> }.into_any()
        }))
    }

    fn retrievals_before(&self, step: Option<&Step>) -> AnyView {
        let retrievals = self.retrievals.get(&step.map(|step| step.number));
        list(retrievals.into_iter().flatten().map(retrieval_card))
    }

    /// `depth` is the number of tool calls that the turns are nested inside.
    fn turns_with_loops_folded(&self, turns: &[Turn], depth: usize) -> AnyView {
        // Consecutive stalled turns form one group, and any other turn is a group of its own.
        let groups = turns.chunk_by(|a, b| self.turns.is_stalled(a) && self.turns.is_stalled(b));
        list(groups.map(|group| match loop_period(group) {
            Some(period) => self.folded_loop(group, period, depth),
            None => self.turn_list(group, depth),
        }))
    }

    /// Shows the first round of a loop, and collapses the others.
    fn folded_loop(&self, turns: &[Turn], period: usize, depth: usize) -> AnyView {
        let (first_round, later_turns) = turns.split_at(period);
        let id = format!("loop-{}", first_round[0].first_step().number);
        let round_count = turns.len().div_ceil(period);
        let later_turn_count = text::count(later_turns.len(), "turn");
        view! {
            <div class="loop">
                {self.turn_list(first_round, depth)}
                <details id=id open=self.has_step_named_in_url(later_turns)>
                    <summary>
                        <strong>{format!("{round_count} times")}</strong>
                        {format!(" in all: show the other {later_turn_count}")}
                    </summary>
                    {self.turn_list(later_turns, depth)}
                </details>
            </div>
        }
        .into_any()
    }

    /// A step that is selected only by default does not count, so a loop starts out collapsed.
    fn has_step_named_in_url(&self, turns: &[Turn]) -> bool {
        let url_names_a_step = self.params().is_some_and(|params| params.has("step"));
        let mut steps = turns.iter().flat_map(|turn| turn.steps());
        url_names_a_step && steps.any(|step| self.is_selected(step))
    }

    fn turn_list(&self, turns: &[Turn], depth: usize) -> AnyView {
        list(turns.iter().map(|turn| self.turn(turn, depth)))
    }

    fn turn(&self, turn: &Turn, depth: usize) -> AnyView {
        let tool_calls = turn
            .tool_steps()
            .iter()
            .map(|step| self.tool_call(step, depth));
        let retrievals = turn
            .steps()
            .iter()
            .map(|step| self.retrievals_before(Some(step)));
        view! {
            {self.user_bubbles(turn.first_step())}
            {list(retrievals)}
            <section class="turn">
                {self.model_reply(turn)}
                <div class="calls">{list(tool_calls)}</div>
            </section>
        }
        .into_any()
    }

    fn model_reply(&self, turn: &Turn) -> Option<AnyView> {
        let step = turn.model_step()?;
        let mut parts: Vec<_> = step.model()?.output.iter().flatten().collect();
        // The tool calls are shown below with their arguments, so the requests would repeat them.
        if !turn.tool_steps().is_empty() {
            parts.retain(|part| !matches!(part, Part::ToolRequest(_)));
        }

        let clip = self.clip(step);
        let reply = view! {
            {self.step_heading(step, model_caption(step))}
            {list(parts.into_iter().map(|part| clip.part(part)))}
            {step.error().map(|error| clip.error(error))}
        };
        Some(reply.into_any())
    }

    fn tool_call(&self, step: &Step, depth: usize) -> AnyView {
        let clip = self.clip(step);
        let arguments = step.tool().and_then(|call| call.arguments.as_ref());
        let has_sub_agent = !self.turns.inside(step).is_empty();
        view! {
            <div class="call" class:failed=step.error().is_some() class:wide=has_sub_agent>
                {self.step_heading(step, String::new())}
                {arguments.map(|arguments| clip.compact_json(arguments))}
                {self.nested_turns(step, depth)}
                {tool_outcome(step, &clip)}
            </div>
        }
        .into_any()
    }

    /// The turns that ran inside a tool call. These have no paging, so only one page is shown.
    fn nested_turns(&self, step: &Step, depth: usize) -> Option<AnyView> {
        let turns = self.turns.inside(step);
        if turns.is_empty() || depth >= MAX_NESTING {
            return None;
        }
        let (shown, omitted) = turns.split_at(turns.len().min(self.turns_per_page()));
        let nested = view! {
            <div class="nested">
                {self.turns_with_loops_folded(shown, depth + 1)}
                {(!omitted.is_empty()).then_some("The span tree has the later turns.")}
            </div>
        };
        Some(nested.into_any())
    }

    fn step_heading(&self, step: &Step, caption: String) -> AnyView {
        let url = match self.mode {
            Mode::Served(params) => self.selecting(step, params).to_url(&self.path()),
            Mode::Standalone => step_anchor(step.number),
        };
        view! {
            <a
                class="line"
                id=format!("step-{}", step.number)
                href=url
                data-select=format!("step={}", step.number)
                data-item
                aria-current=self.is_selected(step).then_some("true")
            >
                {steps::badge(step)}
                {steps::name(step, 80)}
                <span class="gist">{caption}</span>
                <span class="took">{step.took()}</span>
            </a>
        }
        .into_any()
    }

    fn clip(&self, step: &Step) -> Clip {
        let Mode::Served(params) = self.mode else {
            return Clip::NEVER;
        };
        let max_chars = match step.model() {
            Some(_) => MAX_MODEL_CHARS,
            None => MAX_TOOL_CHARS,
        };
        let full_url = self
            .selecting(step, params)
            .with("full", 1)
            .to_url(&self.path());
        Clip::after(max_chars, full_url).for_step(self.run.summary.trace_id, Some(step.number))
    }

    /// The parameters that select a step, and keep the current tab and search.
    fn selecting(&self, step: &Step, params: &Params) -> Params {
        with_step(&params.only(&["view", "q"]), self.run, step.number)
    }

    fn is_selected(&self, step: &Step) -> bool {
        self.selected_step == Some(step.number)
    }

    fn path(&self) -> String {
        urls::run(self.run.summary.trace_id)
    }
}

fn retrievals_by_next_step(recording: &Recording) -> HashMap<Option<usize>, Vec<Retrieval>> {
    let steps = &recording.run.steps;
    let mut by_next_step: HashMap<_, Vec<_>> = HashMap::new();
    for retrieval in recording.retrievals() {
        let earlier_steps = steps.partition_point(|step| step.start_ns <= retrieval.time_ns.start);
        let next_step = steps.get(earlier_steps).map(|step| step.number);
        by_next_step.entry(next_step).or_default().push(retrieval);
    }
    by_next_step
}

fn retrieval_card(retrieval: &Retrieval) -> AnyView {
    let documents = retrieval.documents.iter();
    let documents = list(documents.map(|document| Clip::NEVER.code(&document.content)));
    let title = format!("Documents ({})", retrieval.documents.len());
    view! {
        <div class="call retrieval">
            <div class="label">{format!("Retrieval · {}", text::excerpt(&retrieval.name, 80))}</div>
            {retrieval.query.as_ref().map(|query| Clip::NEVER.code(query))}
            {retrieval.error.as_ref().map(|error| Clip::NEVER.error(error))}
            {collapsed(title, documents)}
        </div>
    }
    .into_any()
}

fn model_caption(step: &Step) -> String {
    let mut facts = Vec::new();
    if let Some(agent) = &step.agent {
        facts.push(agent.to_string());
    }
    facts.push(format!("turn {}", step.turn));
    if let Some(usage) = step.model().and_then(|call| call.usage) {
        facts.push(format!("{} tokens", text::number(usage.total())));
    }
    facts.join(" · ")
}

/// The call's result, or its error if it has no result.
fn tool_outcome(step: &Step, clip: &Clip) -> Option<AnyView> {
    let Some(result) = &step.tool()?.result else {
        return step.error().map(|error| clip.error(error));
    };
    let label = match step.error() {
        Some(_) => "Failed",
        None => "Result",
    };
    let outcome = view! {
        <div class="label">{label}</div>
        {clip.compact_json(result)}
    };
    Some(outcome.into_any())
}

//! The list of conversations, and the runs of one conversation as a thread.

use axum::response::Response;
use backtrail_domain::{Facet, Finding, Message, RunQuery, Summary, text};
use backtrail_service::browse::Conversation;
use backtrail_service::{Error, Result, Service};
use leptos::prelude::*;

use crate::params::Params;
use crate::parts::content::Clip;
use crate::parts::elements::{button_link, empty_state, list};
use crate::parts::forms;
use crate::parts::labels::{self, Tone};
use crate::parts::layout::{self, Section};
use crate::urls;

const PER_PAGE: usize = 50;
const MAX_BUBBLE_CHARS: usize = 20_000;
/// A larger run is not read just for the rest of its task.
const MAX_SPANS_READ: usize = 2000;

pub(super) fn page(service: &Service, params: &Params) -> Result<Response> {
    let content = match params.get("id") {
        Some(id) => thread(service, id, params)?,
        None => index(service, params)?,
    };
    Ok(layout::section_page(Section::Conversations, content))
}

fn index(service: &Service, params: &Params) -> Result<AnyView> {
    let start = params.number("from")?.unwrap_or(0);
    let end = start.saturating_add(PER_PAGE);
    // One more than the page holds shows whether another page follows.
    let mut conversations = service.conversations(
        &params.only(&forms::SCOPE).run_query()?,
        start..end.saturating_add(1),
    )?;
    let earlier_link = (conversations.len() > PER_PAGE).then(|| {
        button_link(
            params.with("from", end).to_url("/conversations"),
            "Earlier conversations",
        )
    });
    let first_page_link = (start > 0).then(|| {
        button_link(
            params.without("from").to_url("/conversations"),
            "First page",
        )
    });
    conversations.truncate(PER_PAGE);

    let content = view! {
        <div class="page">
            <header class="titled">
                <h1>"Conversations"</h1>
                {forms::scope_form("/conversations", params, None)}
            </header>
            <div id="conversations" data-live data-holds-still>
                {table(&conversations)}
                <footer class="paging">{first_page_link}{earlier_link}</footer>
            </div>
        </div>
    };
    Ok(content.into_any())
}

fn table(conversations: &[Conversation]) -> AnyView {
    if conversations.is_empty() {
        return empty_state(
            "No conversations",
            "Runs that share a gen_ai.conversation.id or a session.id appear here as one thread.",
        );
    }
    view! {
        <table class="runs">
            <thead>
                <tr>
                    <th class="state">"Latest"</th>
                    <th>"Agent and first task"</th>
                    <th class="of-findings">"Went wrong"</th>
                    <th class="number">"Runs"</th>
                    <th class="number of-cost">"Cost"</th>
                    <th class="number of-started">"Last run"</th>
                </tr>
            </thead>
            <tbody>{list(conversations.iter().map(row))}</tbody>
        </table>
    }
    .into_any()
}

fn row(conversation: &Conversation) -> AnyView {
    let Conversation {
        id,
        tally,
        first_run,
        latest_run,
    } = conversation;
    let subject = first_run.task.as_deref().unwrap_or(id);
    let troubles = [
        (Tone::Bad, tally.errors, "failed"),
        (Tone::Bad, tally.stalls, "stalled"),
        (Tone::Warn, tally.cap_hits, "at the cap"),
    ];
    let mut chips: Vec<_> = troubles
        .into_iter()
        .filter(|(_, runs, _)| *runs > 0)
        .map(|(tone, runs, what)| labels::chip(tone, format!("{runs} {what}")))
        .collect();
    if tally.flagged > tally.errors.max(tally.stalls).max(tally.cap_hits) {
        chips.push(labels::chip(
            Tone::Warn,
            format!("{} with findings", tally.flagged),
        ));
    }

    view! {
        <tr>
            <td>{labels::outcome(latest_run)}</td>
            <td class="subject">
                <a href=urls::conversation(id) data-item>
                    <strong>{text::excerpt(&first_run.name, 60)}</strong>
                    <span class="muted">{text::excerpt(subject, 200)}</span>
                </a>
            </td>
            <td class="of-findings">{list(chips)}</td>
            <td class="number">{text::number(tally.runs)}</td>
            <td class="number">{labels::cost(tally.cost_usd, tally.unpriced, tally.runs)}</td>
            <td class="number muted">{labels::time(latest_run.start_unix_ms)}</td>
        </tr>
    }
    .into_any()
}

/// The newest page of a conversation's runs, oldest first, as a chat reads.
fn thread(service: &Service, id: &str, params: &Params) -> Result<AnyView> {
    let mut query = RunQuery::newest(PER_PAGE)
        .with(Facet::Conversation, id)
        .originals();
    query.after = params.run_query()?.after;
    let page = service.list(&query)?;
    if page.runs.is_empty() {
        return Err(Error::not_found(
            "no run belongs to this conversation",
            "its runs may have been deleted",
        ));
    }

    let earlier_link = page.next.map(|cursor| {
        button_link(
            params.with("cursor", cursor).to_url("/conversations"),
            "Earlier runs",
        )
    });
    let latest_link = params
        .has("cursor")
        .then(|| button_link(urls::conversation(id), "Latest runs"));
    let exchanges = page
        .runs
        .iter()
        .rev()
        .map(|run| exchange(run, whole_task(service, run)));
    let content = view! {
        <div class="page narrow" id="thread" data-live>
            <h1>"Conversation "<code>{text::excerpt(id, 80)}</code></h1>
            {earlier_link}
            {list(exchanges)}
            {latest_link}
        </div>
    };
    Ok(content.into_any())
}

/// What the user said, if the summary has only the start of it.
fn whole_task(service: &Service, run: &Summary) -> Option<String> {
    let start = run.task.as_deref()?.strip_suffix('…')?;
    if run.span_count > MAX_SPANS_READ {
        return None;
    }
    let recording = service.recording(&run.trace_id.to_string()).ok()?;
    let first_call = recording
        .run
        .steps
        .iter()
        .find(|step| step.model().is_some())?;
    let prompt = recording.prompt(first_call);
    prompt
        .messages()
        .iter()
        .rev()
        .filter_map(Message::text)
        .find(|text| text.contains(start))
}

/// One run as the user's message and the agent's reply.
fn exchange(run: &Summary, whole_task: Option<String>) -> AnyView {
    let run_url = urls::run(run.trace_id);
    let clip = Clip::after(MAX_BUBBLE_CHARS, format!("{run_url}?view=transcript"));
    let task = whole_task
        .as_deref()
        .or(run.task.as_deref())
        .unwrap_or("(the task was not recorded)");
    let totals = format!(
        "{}, {}, {}",
        text::count(run.turns, "turn"),
        text::count(run.tool_calls, "tool call"),
        run.cost()
    );
    view! {
        <section class="exchange">
            <div class="bubble user">{clip.prose(task)}</div>
            <div class="bubble">
                <header>
                    {labels::outcome(run)}
                    <a href=run_url data-item>{totals}</a>
                    <span class="muted">{labels::time(run.start_unix_ms)}</span>
                </header>
                {list(run.findings.iter().map(finding_notice))}
                {run.final_answer.as_ref().map(|answer| clip.prose(answer))}
                {run.error.as_ref().map(|error| clip.error(error))}
            </div>
        </section>
    }
    .into_any()
}

fn finding_notice(finding: &Finding) -> AnyView {
    let tone = Tone::of_finding(finding.kind);
    view! { <p class=format!("notice {tone}")>{finding.message.clone()}</p> }.into_any()
}

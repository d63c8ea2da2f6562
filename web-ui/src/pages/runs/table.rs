//! A page of runs as a table, with headings that sort it.

use backtrail_domain::{SortKey, Summary, text};
use backtrail_service::Snippet;
use leptos::prelude::*;

use super::columns::Column;
use crate::params::Params;
use crate::parts::elements::{empty_state, list};
use crate::parts::labels;
use crate::urls;

const DEFAULT_SORT_KEY: &str = "start";

/// `snippets` are in the order of the runs, and are there only after a search.
pub(super) fn view(runs: &[Summary], snippets: Vec<Option<Snippet>>, params: &Params) -> AnyView {
    if runs.is_empty() {
        return empty_state("No run matches", "Widen the search or clear the filters.");
    }
    let mut columns = Column::chosen(params);
    if !params.has("column") && runs.iter().all(|run| run.version.is_none()) {
        columns.retain(|column| *column != Column::Version);
    }
    let mut snippets = snippets.into_iter();
    let rows = runs
        .iter()
        .map(|run| row(run, &columns, snippets.next().flatten(), params));
    table(
        list(columns.iter().map(|column| heading(*column, params))),
        list(rows),
    )
}

/// A few runs on another page, with no way to sort them.
pub(crate) fn examples(runs: &[Summary]) -> AnyView {
    let columns = [
        Column::Version,
        Column::User,
        Column::Turns,
        Column::Cost,
        Column::Started,
    ];
    let rows = runs
        .iter()
        .map(|run| row(run, &columns, None, &Params::default()));
    table(list(columns.map(plain_heading)), list(rows))
}

fn table(headings: AnyView, rows: AnyView) -> AnyView {
    view! {
        <table class="runs">
            <thead>
                <tr>
                    <th class="state">"Outcome"</th>
                    <th>"Agent and task"</th>
                    {headings}
                </tr>
            </thead>
            <tbody>{rows}</tbody>
        </table>
    }
    .into_any()
}

fn plain_heading(column: Column) -> AnyView {
    view! { <th class=column.class()>{column.label()}</th> }.into_any()
}

#[derive(Clone, Copy)]
enum Order {
    Ascending,
    Descending,
}

impl Order {
    /// The order of the column with this key, if the list is sorted by it.
    fn of_column(sort_key: &str, params: &Params) -> Option<Self> {
        if params.get("sort").unwrap_or(DEFAULT_SORT_KEY) != sort_key {
            return None;
        }
        match params.get("order") {
            Some("asc") => Some(Self::Ascending),
            _ => Some(Self::Descending),
        }
    }

    fn aria_sort(self) -> &'static str {
        match self {
            Self::Ascending => "ascending",
            Self::Descending => "descending",
        }
    }
}

/// A first click puts the largest values first, and a second click reverses that.
fn heading(column: Column, params: &Params) -> AnyView {
    let Some(sort_key) = column.sort_key().map(SortKey::as_str) else {
        return plain_heading(column);
    };
    let order = Order::of_column(sort_key, params);
    let sorted = params.without("cursor").with("sort", sort_key);
    let after_click = match order {
        Some(Order::Descending) => sorted.with("order", "asc"),
        Some(Order::Ascending) | None => sorted.without("order"),
    };
    view! {
        <th class=column.class() aria-sort=order.map(Order::aria_sort)>
            <a href=after_click.to_url("/")>{column.label()}</a>
        </th>
    }
    .into_any()
}

fn row(run: &Summary, columns: &[Column], snippet: Option<Snippet>, params: &Params) -> AnyView {
    // The run's page opens on the step that has the text. Its own id is in no step.
    let found_text = params
        .get("q")
        .filter(|text| !run.trace_id.to_string().starts_with(text.trim()));
    let url = Params::default()
        .with("find", found_text.unwrap_or_default())
        .to_url(&urls::run(run.trace_id));
    let task = run.task.as_deref().unwrap_or_default();
    // A snippet that is the start of the task takes the task's place.
    let is_shown_below = snippet
        .as_ref()
        .is_some_and(|snippet| task.starts_with(&format!("{}{}", snippet.before, snippet.found)));
    let task = if is_shown_below { "" } else { task };
    let snippet = snippet.map(
        |Snippet {
             before,
             found,
             after,
         }| view! { <p class="snippet">{before}<mark>{found}</mark>{after}</p> },
    );
    view! {
        <tr>
            <td>{labels::outcome(run)}</td>
            <td class="subject">
                <a href=url id=format!("run-{}", run.trace_id) data-item>
                    <strong>{text::excerpt(&run.name, 60)}</strong>
                    {labels::replay_or_fork_chip(run)}
                    <span class="muted">{text::excerpt(task, 200)}</span>
                </a>
                {snippet}
            </td>
            {list(columns.iter().map(|column| column.cell(run)))}
        </tr>
    }
    .into_any()
}

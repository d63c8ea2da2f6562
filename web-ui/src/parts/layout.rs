//! The frame around every page.

use axum::response::{Html, IntoResponse, Response};
use backtrail_domain::text;
use leptos::prelude::*;

use super::elements::list;
use super::escape;
use crate::assets::{HEAD_TAGS, ICON, INLINE_POLICY, STYLE};

/// The keys that `keys.js` handles, and what each does.
const SHORTCUTS: [(&str, &str); 7] = [
    ("j or ↓", "Next item"),
    ("k or ↑", "Previous item"),
    ("Enter", "Open the item"),
    (
        "← and →",
        "Fold and unfold a span; in the debugger, change step",
    ),
    ("/", "Search"),
    ("Esc", "Leave a field, or close this"),
    ("?", "Show these keys"),
];

/// An entry of the top navigation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Runs,
    Problems,
    Conversations,
    Overview,
    Versions,
    Waiting,
    Sql,
}

impl Section {
    const ALL: [Self; 7] = [
        Self::Runs,
        Self::Problems,
        Self::Conversations,
        Self::Overview,
        Self::Versions,
        Self::Waiting,
        Self::Sql,
    ];

    fn label(self) -> &'static str {
        match self {
            Self::Runs => "Runs",
            Self::Problems => "Problems",
            Self::Versions => "Versions",
            Self::Conversations => "Conversations",
            Self::Overview => "Overview",
            Self::Waiting => "Waiting",
            Self::Sql => "SQL",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Runs => "/",
            Self::Problems => "/problems",
            Self::Versions => "/versions",
            Self::Conversations => "/conversations",
            Self::Overview => "/overview",
            Self::Waiting => "/waiting",
            Self::Sql => "/sql",
        }
    }
}

/// A page that takes its title from its section.
pub(crate) fn section_page(section: Section, content: AnyView) -> Response {
    page(section.label(), Some(section), content)
}

pub(crate) fn page(title: &str, section: Option<Section>, content: AnyView) -> Response {
    let body = view! {
        <a class="skip" href="#main">"Skip to content"</a>
        {top_bar(section)}
        <main id="main">{content}</main>
        {help_dialog()}
        <section class="card" id="imports" aria-label="Imported files" hidden>
            <div role="log" tabindex="0" aria-label="A result for each file"></div>
            <button type="button">"Close"</button>
        </section>
        <div id="toast" role="status"></div>
        <div id="tip" aria-hidden="true" hidden></div>
    };
    Html(document(title, &HEAD_TAGS, body.into_any())).into_response()
}

/// A page that has no navigation and loads nothing, so it works with no access to the server.
pub(crate) fn self_contained(title: &str, content: AnyView) -> String {
    let policy = INLINE_POLICY.as_str();
    let head = [
        format!(r#"<meta http-equiv="Content-Security-Policy" content="{policy}">"#),
        // An empty icon stops the browser from asking for /favicon.ico.
        r#"<link rel="icon" href="data:,">"#.to_owned(),
        format!("<style>{STYLE}</style>"),
    ];
    let body = view! { <main id="main">{content}</main> };
    document(title, &head.concat(), body.into_any())
}

fn top_bar(current: Option<Section>) -> AnyView {
    let links = Section::ALL.map(|section| {
        let aria_current = (current == Some(section)).then_some("page");
        view! { <a href=section.path() aria-current=aria_current>{section.label()}</a> }.into_any()
    });
    view! {
        <header class="top">
            <a class="brand" href="/"><span inner_html=ICON></span>"Backtrail"</a>
            <nav aria-label="Sections">{list(links)}</nav>
            <button type="button" id="held-updates" hidden>"Show updates"</button>
            <form method="post" action="/signout" id="sign-out" hidden>
                <button class="quiet">"Sign out"</button>
            </form>
            <button type="button" class="quiet" data-theme-switch>"Theme"</button>
            <button type="button" class="quiet" data-help aria-label="Keyboard shortcuts">
                "?"
            </button>
        </header>
    }
    .into_any()
}

fn help_dialog() -> AnyView {
    let shortcuts = SHORTCUTS.map(|(keys, action)| {
        view! {
            <dt><kbd>{keys}</kbd></dt>
            <dd>{action}</dd>
        }
        .into_any()
    });
    view! {
        <dialog id="help" aria-labelledby="help-title">
            <h2 id="help-title">"Keys"</h2>
            <dl class="pairs">{list(shortcuts)}</dl>
            <form method="dialog"><button>"Close"</button></form>
        </dialog>
    }
    .into_any()
}

fn document(title: &str, head: &str, body: AnyView) -> String {
    format!(
        concat!(
            r#"<!doctype html><html lang="en">"#,
            r#"<head><meta charset="utf-8">"#,
            r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#,
            "<title>{title} · Backtrail</title>{head}</head>",
            "<body>{body}</body></html>",
        ),
        title = escape::element_text(&text::excerpt(title, 80)),
        head = head,
        body = body.to_html(),
    )
}

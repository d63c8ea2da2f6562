//! Text, values and messages from a trace, cut short where they are long.

use backtrail_domain::{Json, Message, Part, Role, TraceId, json, text};
use backtrail_service::is_echo;
use leptos::prelude::*;

use super::elements::{collapsed, labelled_box, list, select_link};
use super::media::{self, StepMedia};
use super::{escape, labels, markdown};

/// JSON shorter than this, once pretty-printed, is short enough for one line.
const ONE_LINE_JSON_BYTES: usize = 200;
/// Longer text is shown as it is, which bounds the time spent on formatting.
const MAX_MARKDOWN_BYTES: usize = 200_000;

/// How much of a trace's content a page holds.
pub(crate) struct Clip {
    /// `None` if long content is not cut short.
    cut: Option<Cut>,
    /// Where the page can refer to for large images. Without it, they are inline.
    media: Option<StepMedia>,
}

struct Cut {
    max_chars: usize,
    /// The page that shows the content uncut.
    full_url: String,
}

impl Clip {
    pub(crate) const NEVER: Self = Self {
        cut: None,
        media: None,
    };

    pub(crate) fn after(max_chars: usize, full_url: String) -> Self {
        Self {
            cut: Some(Cut {
                max_chars,
                full_url,
            }),
            media: None,
        }
    }

    /// For content that a step of this run was sent or answered.
    pub(crate) fn for_step(mut self, run: TraceId, step: Option<usize>) -> Self {
        self.media = step.map(|step| StepMedia { run, step });
        self
    }

    /// Cuts at another length, if this cuts at all.
    pub(crate) fn with_max_chars(&self, max_chars: usize) -> Self {
        match &self.cut {
            None => Self::NEVER,
            Some(cut) => Self::after(max_chars, cut.full_url.clone()),
        }
    }

    /// How many items of a list to show: `max_items`, unless nothing is to be cut.
    pub(crate) fn item_limit(&self, max_items: usize) -> usize {
        if self.cut.is_some() {
            max_items
        } else {
            usize::MAX
        }
    }

    /// A link to the uncut content, unless nothing is to be cut.
    pub(crate) fn more_link(&self, label: impl Into<String>) -> Option<AnyView> {
        let cut = self.cut.as_ref()?;
        Some(select_link(cut.full_url.clone(), "more", label))
    }

    pub(crate) fn code(&self, content: &str) -> AnyView {
        let clipped = self.apply(content);
        view! {
            <pre>{clipped.text}</pre>
            {clipped.more_link}
        }
        .into_any()
    }

    pub(crate) fn json(&self, value: &Json) -> AnyView {
        self.code(&json::pretty(&json::decoded(value)))
    }

    /// Like [`Self::json`], but puts a short value on one line.
    pub(crate) fn compact_json(&self, value: &Json) -> AnyView {
        let decoded = json::decoded(value);
        let pretty = json::pretty(&decoded);
        if decoded.is_string() || pretty.len() >= ONE_LINE_JSON_BYTES {
            return self.code(&pretty);
        }
        let lines: Vec<_> = pretty.lines().map(str::trim_start).collect();
        self.code(&lines.join(" "))
    }

    /// Formats the content as Markdown.
    pub(crate) fn prose(&self, content: &str) -> AnyView {
        let clipped = self.apply(content);
        if clipped.text.len() > MAX_MARKDOWN_BYTES {
            return self.code(content);
        }
        view! {
            <div class="prose" inner_html=markdown::to_html(&clipped.text)></div>
            {clipped.more_link}
        }
        .into_any()
    }

    pub(crate) fn error(&self, message: &str) -> AnyView {
        labelled_box("part failed", "Failed", self.both_ends(message))
    }

    /// Cuts the middle out. Python puts a stack trace's cause last, and most others put it first.
    pub(crate) fn both_ends(&self, content: &str) -> AnyView {
        let characters = content.chars().count();
        let Some(cut) = self.cut.as_ref().filter(|cut| characters > cut.max_chars) else {
            return self.code(content);
        };
        let start: String = content.chars().take(cut.max_chars / 3).collect();
        let end: String = content
            .chars()
            .skip(characters - cut.max_chars / 3 * 2)
            .collect();
        view! {
            <pre>{format!("{start}\n…\n{end}")}</pre>
            {self.apply(content).more_link}
        }
        .into_any()
    }

    /// The text as it is, with a button that copies it once all of it is there.
    pub(crate) fn exact(&self, content: &str) -> AnyView {
        let Clipped { text, more_link } = self.apply(content);
        let copy = more_link
            .is_none()
            .then(|| view! { <button type="button" class="quiet" data-copy>"Copy"</button> });
        view! { <div class="exact"><pre inner_html=escape::textarea_text(&text)></pre>{copy}</div>{more_link} }.into_any()
    }

    /// `number` is the message's place in its conversation, if that is to be shown.
    pub(crate) fn message(&self, number: Option<usize>, message: &Message) -> AnyView {
        let role = match message.role {
            Role::System => "instructions",
            role => role.as_str(),
        };
        let number = number.map(|number| {
            view! { <span class="muted">{format!(" · {number}")}</span> }
        });
        // Markdown would hide some of what the model was sent.
        let parts = message.parts.iter().map(|part| match part {
            Part::Text { content } => self.exact(content),
            other => self.part(other),
        });
        view! {
            <article class=format!("message {role}")>
                <header>{labels::humanise(role)}{number}</header>
                {list(parts)}
            </article>
        }
        .into_any()
    }

    pub(crate) fn part(&self, part: &Part) -> AnyView {
        match part {
            Part::Text { content } => self.prose(content),
            Part::Reasoning { content, .. } => {
                labelled_box("part reasoning", "Reasoning", self.prose(content))
            }
            Part::ToolRequest(request) => {
                let label = format!("Calls {}", request.name);
                labelled_box("part", label, self.json(&request.parsed_arguments()))
            }
            Part::ToolResult(result) if result.is_error => {
                labelled_box("part failed", "Error", self.json(&result.response))
            }
            Part::ToolResult(result) => self.json(&result.response),
            Part::Blob { mime_type, content } => media::view(mime_type, content, self.media),
            Part::Uri { uri } => labelled_box("part", "Media, not loaded", self.code(uri)),
            Part::Other(value) if is_echo(part) => {
                collapsed("Sent back to the provider", self.json(value))
            }
            Part::Other(value) => self.json(value),
        }
    }

    fn apply(&self, content: &str) -> Clipped {
        let shown = match &self.cut {
            None => content.into(),
            Some(cut) => text::clip(content, cut.max_chars),
        };
        let more_link = if shown == content {
            None
        } else {
            let length = text::number(content.chars().count() as u64);
            self.more_link(format!("Show all {length} characters"))
        };
        Clipped {
            text: shown.into_owned(),
            more_link,
        }
    }
}

struct Clipped {
    text: String,
    /// Set if anything was cut.
    more_link: Option<AnyView>,
}

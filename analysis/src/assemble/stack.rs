//! Reads a stack trace: where an exception was thrown, and what it wraps.

use std::sync::LazyLock;

use backtrail_domain::{Exception, text};
use regex::Regex;

const MAX_FRAMES: usize = 5;
const MAX_LINE_CHARS: usize = 240;
/// A frame with one of these is a library's or the runtime's.
const NOT_OWN: [&str; 7] = [
    "site-packages",
    "dist-packages",
    "/lib/python",
    "\\Lib\\",
    "<frozen",
    "node_modules",
    "node:",
];

/// One exception of a chain or a group.
#[derive(Default)]
struct Section {
    headline: String,
    /// Innermost first, as in "f (a.py:2)".
    frames: Vec<String>,
}

pub(super) fn read_into(exception: &mut Exception, stack: &str) {
    // Python prints the first exception of a chain first, and the others print it last.
    let mut sections = python_sections(stack);
    if sections.is_empty() {
        sections = at_sections(stack);
        sections.reverse();
    }
    let is_group = |section: &&Section| {
        section
            .headline
            .split(':')
            .next()
            .is_some_and(|class| class.ends_with("ExceptionGroup"))
    };
    let Some(root) = sections
        .iter()
        .find(|section| !is_group(section))
        .or(sections.first())
    else {
        return;
    };

    let line = |text: &str| text::excerpt(text, MAX_LINE_CHARS);
    exception.frames = root
        .frames
        .iter()
        .take(MAX_FRAMES)
        .map(|frame| line(frame))
        .collect();
    exception.cause = (sections.len() > 1).then(|| line(&root.headline));

    let mut frames = root
        .frames
        .iter()
        .chain(sections.iter().flat_map(|section| &section.frames));
    let own_frame = frames
        .find(|frame| frame.contains(':') && !NOT_OWN.iter().any(|sign| frame.contains(sign)));
    exception.own_frame = own_frame.map(|frame| line(frame));
    exception.own_function = own_frame.and_then(|frame| function_of(frame)).map(line);
}

/// `None` for code that is in no function, such as Python's `<module>`.
fn function_of(frame: &str) -> Option<&str> {
    let (function, _place) = frame.split_once('(')?;
    let function = function.trim_start_matches("async ").trim();
    (!function.is_empty() && !function.contains('<')).then_some(function)
}

/// Each has its frames, outermost first, and then its headline with no indent.
fn python_sections(stack: &str) -> Vec<Section> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^\s+File "([^"]+)", line (\d+), in (\S+)"#).expect("a valid pattern")
    });

    let mut sections = Vec::new();
    let mut frames = Vec::new();
    for line in stack.lines() {
        // The members of a group are drawn in boxes.
        let line = line.trim_start().strip_prefix("| ").unwrap_or(line);
        if let Some(frame) = FRAME.captures(line) {
            frames.push(format!("{} ({}:{})", &frame[3], &frame[1], &frame[2]));
        } else if !frames.is_empty() && line.starts_with(|letter: char| !letter.is_whitespace()) {
            sections.push(Section {
                headline: line.to_owned(),
                frames: frames.drain(..).rev().collect(),
            });
        }
    }
    // A sender may have cut the end off.
    if sections.is_empty() && !frames.is_empty() {
        frames.reverse();
        sections.push(Section {
            frames,
            ..Section::default()
        });
    }
    sections
}

/// JavaScript, Java and .NET: each has its headline, and then lines that start with "at".
fn at_sections(stack: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    let mut current = Section::default();
    for line in stack.lines().map(str::trim) {
        if let Some(headline) = line
            .strip_prefix("Caused by:")
            .or(line.strip_prefix("[cause]:"))
        {
            let next = Section {
                headline: headline.trim().to_owned(),
                ..Section::default()
            };
            sections.push(std::mem::replace(&mut current, next));
        } else if let Some(frame) = line.strip_prefix("at ") {
            current.frames.push(frame.trim_end_matches(" {").to_owned());
        }
    }
    sections.push(current);
    sections
}

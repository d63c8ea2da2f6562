//! Lays text out for a terminal. Text from a trace must not be able to drive one.

use backtrail_domain::{Summary, is_clock_time, text};
use regex::Regex;
use unicode_width::UnicodeWidthStr;

const MAX_CELL_LENGTH: usize = 120;
const COLUMN_GAP: usize = 2;
pub(super) const UNKNOWN: &str = "unknown";

/// Makes control characters and bidirectional overrides visible, and so harmless.
pub fn inert(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        let is_control = letter.is_control() && !matches!(letter, '\n' | '\t');
        let is_override = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_control || is_override {
            inert.extend(letter.escape_unicode());
        } else {
            inert.push(letter);
        }
    }
    inert
}

/// Hides the user and password of each URL in a message.
pub fn without_logins(message: &str) -> String {
    let login = Regex::new(r"://[^\s/:]*:\S*@").expect("a valid pattern");
    login.replace_all(message, "://***@").into_owned()
}

/// Rows in aligned columns, each cell on one line. The first row sets the number of columns.
pub fn table(mut rows: Vec<Vec<String>>) -> String {
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &mut rows {
        for (cell, width) in row.iter_mut().zip(&mut widths) {
            *cell = inert(&text::excerpt(cell, MAX_CELL_LENGTH));
            *width = cell.width().max(*width);
        }
    }

    let mut lines = Vec::new();
    for row in &rows {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&widths) {
            line.push_str(cell);
            line.push_str(&" ".repeat(width - cell.width() + COLUMN_GAP));
        }
        lines.push(line.trim_end().to_owned());
    }
    lines.join("\n")
}

pub(super) fn duration(ms: u64) -> String {
    text::duration(ms.saturating_mul(1_000_000))
}

pub(super) fn run_duration(run: &Summary) -> String {
    if run.is_untimed {
        UNKNOWN.to_owned()
    } else {
        duration(run.duration_ms)
    }
}

/// In the user's time zone.
pub(super) fn local_time(unix_ms: u64) -> String {
    if !is_clock_time(unix_ms) {
        return UNKNOWN.to_owned();
    }
    jiff::Timestamp::from_millisecond(unix_ms as i64)
        .unwrap_or_default()
        .to_zoned(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

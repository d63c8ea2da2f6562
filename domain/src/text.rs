//! How amounts and long strings are written, the same in pages, commands and findings.

use std::borrow::Cow;
use std::time::Duration;

/// At most `max_chars` characters, ending in an ellipsis when cut.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    let mut from_last_allowed = text.char_indices().skip(max_chars.saturating_sub(1));
    let Some((ellipsis_offset, _)) = from_last_allowed.next() else {
        return text.into();
    };
    if from_last_allowed.next().is_none() {
        return text.into();
    }
    format!("{}…", &text[..ellipsis_offset]).into()
}

/// One line of at most `max_chars` characters.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    // The text may be huge, so only words that could show are copied.
    let words: Vec<_> = text
        .split_whitespace()
        .take(max_chars)
        .map(|word| clip(word, max_chars + 1))
        .collect();
    clip(&words.join(" "), max_chars).into_owned()
}

/// A length of time, in the one or two units that suit its size.
pub fn duration(nanoseconds: u64) -> String {
    const MINUTE: u64 = 60;
    const HOUR: u64 = 60 * MINUTE;
    const DAY: u64 = 24 * HOUR;
    const TWO_DAYS: u64 = 2 * DAY;

    let duration = Duration::from_nanos(nanoseconds);
    let seconds = duration.as_secs();
    match seconds {
        0 if duration.as_millis() == 0 => format!("{} µs", duration.as_micros()),
        0 => format!("{} ms", duration.as_millis()),
        1..MINUTE => format!("{:.1} s", nanoseconds as f64 / 1e9),
        MINUTE..HOUR => two_units((seconds / MINUTE, "min"), (seconds % MINUTE, "s")),
        HOUR..TWO_DAYS => two_units((seconds / HOUR, "h"), (seconds % HOUR / MINUTE, "min")),
        TWO_DAYS.. => format!("{} days", seconds / DAY),
    }
}

fn two_units((large, large_unit): (u64, &str), (small, small_unit): (u64, &str)) -> String {
    match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    }
}

/// Dollars, with more decimals for small amounts.
pub fn money(usd: Option<f64>) -> String {
    match usd {
        None => "unknown".to_owned(),
        Some(0.0) => "$0".to_owned(),
        Some(usd) if usd < 0.0001 => "<$0.0001".to_owned(),
        Some(usd) if usd < 0.01 => format!("${usd:.4}"),
        Some(usd) if usd < 0.1 => format!("${usd:.3}"),
        Some(usd) => {
            let cents = (usd * 100.0).round() as u64;
            format!("${}.{:02}", number(cents / 100), cents % 100)
        }
    }
}

/// A whole number with thousands separators.
pub fn number(value: u64) -> String {
    if value < 1000 {
        return value.to_string();
    }
    format!("{},{:03}", number(value / 1000), value % 1000)
}

/// "1 span", "2 spans".
pub fn count(amount: usize, noun: &str) -> String {
    let plural = if amount == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(amount as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_counts_characters() {
        assert_eq!(clip("急須急須", 4), "急須急須");
        assert_eq!(clip("急須急須急", 4), "急須急…");
        assert_eq!(excerpt("a\n\n b  c d", 5), "a b …");
    }

    #[test]
    fn amounts_read_naturally() {
        assert_eq!(number(1_002_003), "1,002,003");
        assert_eq!(duration(61_500_000_000), "1 min 1 s");
        assert_eq!(money(None), "unknown");
        assert_eq!(money(Some(0.5)), "$0.50");
        assert_eq!(money(Some(0.0314)), "$0.031");
        assert_eq!(money(Some(1234.5)), "$1,234.50");
        assert_eq!(duration(120_000_000_000), "2 min");
        assert_eq!(money(Some(0.00042)), "$0.0004");
    }
}

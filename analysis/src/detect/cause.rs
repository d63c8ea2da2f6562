//! Gives a finding the tool and the error by which it is grouped with those of other runs.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use backtrail_domain::{Finding, FindingKind, Run, Step, text};
use regex::{Captures, Regex};

use super::evidence::short_name;
use crate::error_text::without_stack;

const MASK: &str = "#";
/// More is read than is kept, so that ids of different lengths do not move the cut.
const MAX_CHARS_READ: usize = 1000;
const MAX_CHARS_KEPT: usize = 160;

pub(super) fn add(finding: &mut Finding, run: &Run) {
    use FindingKind::{
        BadToolCall, ContextGrowth, Crash, Cycle, DoubleEffect, IgnoredError, NearTurnCap,
        NoProgress, Silence, SlowStep, TurnCap,
    };

    let mut cited: Vec<&Step> = finding
        .steps
        .iter()
        .filter_map(|number| run.step(*number))
        .collect();
    match finding.kind {
        // A crash has its own, and the others are about the run as a whole.
        Crash | TurnCap | NearTurnCap | Silence | ContextGrowth => {}
        Cycle => {
            // Sorted, since runs enter the same cycle at different places.
            let tools: Vec<_> = counts_by_name(&cited).into_keys().map(short_name).collect();
            finding.tool = Some(tools.join(" and "));
        }
        DoubleEffect | NoProgress | SlowStep => {
            finding.tool = commonest_name(&cited).map(short_name)
        }
        kind => {
            // Their later steps are other calls, or the answer.
            if matches!(kind, BadToolCall | IgnoredError) {
                cited.truncate(1);
            }
            finding.tool = commonest_name(&cited).map(short_name);
            finding.masked_error = cited.iter().find_map(|step| masked(step.error()?));
        }
    }
}

fn counts_by_name<'a>(steps: &[&'a Step]) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for step in steps {
        *counts.entry(step.name()).or_default() += 1;
    }
    counts
}

fn commonest_name<'a>(steps: &[&'a Step]) -> Option<&'a str> {
    let commonest = counts_by_name(steps)
        .into_iter()
        .max_by_key(|(_, count)| *count);
    commonest.map(|(name, _)| name)
}

/// An error on one line, with a mask for all that differs from one occurrence to the next.
/// `None` for an empty one.
pub(super) fn masked(error: &str) -> Option<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let address = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+";
        let temporary_name = r"\btmp\w{6,}";
        let status = r"(?<label>(?i:\b(?:code|status|http|error))[ :=]{1,2})(?<status>[45]\d\d)\b";
        // Only ASCII, since Chinese and Japanese put no space between a word and a number.
        let word = r"-?[A-Za-z\d_]+(?:-[A-Za-z\d_]+)*";
        Regex::new(&format!(
            "(?<opaque>{address}|{temporary_name})|{status}|{word}"
        ))
        .expect("a valid pattern")
    });
    static WORDS_OF_TIME: LazyLock<Regex> = LazyLock::new(|| {
        let day = "(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?";
        let month = "Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?\
            |Sep(?:tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?";
        let unit = "[AP]M|ms|s|min|(?:milli)?seconds?|minutes?|hours?";
        Regex::new(&format!(r"\b(?:{day}|{month})\b|# ?(?:{unit})\b")).expect("a valid pattern")
    });
    // A time, an amount or a list of ids is one mask, however many parts it has.
    static MASKS_IN_A_ROW: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"#(?:['"]?[-.,:/+ ]{0,2}['"]?#)+"#).expect("a valid pattern")
    });

    // A stack's lines move with every edit of the code.
    let error = text::excerpt(without_stack(error), MAX_CHARS_READ);
    let error = WORD.replace_all(&error, masked_word);
    let error = WORDS_OF_TIME.replace_all(&error, MASK);
    let error = MASKS_IN_A_ROW.replace_all(&error, MASK);
    (!error.is_empty()).then(|| text::excerpt(&error, MAX_CHARS_KEPT))
}

fn masked_word(word: &Captures) -> String {
    static NUMBERED_NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([a-z_]{2,}[a-z])\d+((?:_[a-z]+)*)$").expect("a valid pattern")
    });

    // 401 and 429 are different causes, but a server that is down answers 502 or 503 by chance.
    if let Some(status) = word.name("status").map(|status| status.as_str()) {
        return format!(
            "{}{}",
            &word["label"],
            if status.starts_with('5') {
                "5xx"
            } else {
                status
            }
        );
    }
    // `address1` and `sha256` keep their letters, as `order17` does.
    let is_name = |parts: &Captures| !parts[1].bytes().all(|byte| byte.is_ascii_hexdigit());
    if word.name("opaque").is_some() {
        MASK.to_owned()
    } else if let Some(parts) = NUMBERED_NAME.captures(&word[0]).filter(is_name) {
        format!("{}{MASK}{}", &parts[1], &parts[2])
    } else if is_id_or_number(&word[0]) {
        MASK.to_owned()
    } else {
        word[0].to_owned()
    }
}

fn is_id_or_number(word: &str) -> bool {
    /// Shorter words of only the letters a to f are English.
    const MIN_HEX_LETTERS: usize = 8;
    const MIN_RANDOM_LETTERS: usize = 10;

    if word.chars().any(char::is_numeric) {
        return true;
    }
    let tail = word.rsplit(['_', '-']).next().unwrap_or_default();
    let is_hex = tail.len() >= MIN_HEX_LETTERS && tail.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Random letters are capitals about half of the time, and those of a name in code far less often.
    let capitals = tail.bytes().filter(u8::is_ascii_uppercase).count();
    let has_prefix = tail.len() < word.len() && word.starts_with(char::is_lowercase);
    let is_random = has_prefix
        && tail.len() >= MIN_RANDOM_LETTERS
        && (tail.len() / 4..tail.len()).contains(&capitals);
    is_hex || is_random
}

#[cfg(test)]
mod tests {
    use super::masked;

    #[test]
    fn what_differs_between_occurrences_is_masked() {
        let cases = [
            ("no region for order NO-4037", "no region for order #"),
            (
                "timed out after 30.5s at 2026-03-01T10:00:00+01:00",
                "timed out after # at #",
            ),
            ("expired Tue, 03 Mar 2026 9:15 PM", "expired #"),
            (
                "no customer cus_NffrFeUfNVxz for ann@example.com",
                "no customer # for #",
            ),
            (
                "GET /orders/8f14e45f-ceea-467f-a0e6/items",
                "GET /orders/#/items",
            ),
            ("unknown ids [17, 18, 19]", "unknown ids [#]"),
            ("balance is -12.50", "balance is #"),
            ("gave up after 1.5 s", "gave up after #"),
            ("订单123不存在", "订单#不存在"),
            ("no oauth2_token for order17", "no oauth#_token for order#"),
            ("Error code: 503", "Error code: 5xx"),
            (
                "cannot open /tmp/tmpxkqzvbwa/out.csv",
                "cannot open /tmp/#/out.csv",
            ),
            (
                "Traceback (most recent call last):\n  File \"a.py\", line 3\nKeyError: 7\n",
                "KeyError: #",
            ),
        ];
        for (error, expected) in cases {
            assert_eq!(masked(error).as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_tells_causes_apart_is_kept() {
        for error in [
            "KeyError: 'total'",
            "no attribute 'shipping_address'",
            "AI_APICallError",
            "Error code: 429",
            "INSUFFICIENT_PERMISSIONS",
        ] {
            assert_eq!(masked(error).as_deref(), Some(error));
        }
    }
}

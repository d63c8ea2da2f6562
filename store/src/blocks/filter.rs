//! A Bloom filter of a block's *grams*, so that a search can pass most blocks over unread.
//!
//! A gram is any four bytes in a row, or any eight that end in a digit. The longer ones tell ids
//! apart, whose four-byte grams are in every block. Text counts both as it is and *folded*: in
//! lower case, and with JSON's `\uXXXX` escapes resolved. So the filter works in any script.
//!
//! Invariant: a filter admits all that its block holds. How bits are chosen is the stored format.

use std::borrow::Cow;

/// A filter is halved for as long as no more than this share of its bits would be set.
const MAX_SHARE_SET: f64 = 0.6;
const MIN_FILTER_BYTES: usize = 8;
/// Before it is halved, a filter has a byte for this many of the text's, or fewer.
const TEXT_BYTES_PER_FILTER_BYTE: usize = 8;

/// Empty if there is no text.
pub(super) fn of(texts: &[&[u8]]) -> Vec<u8> {
    let text_bytes: usize = texts.iter().map(|text| text.len()).sum();
    if text_bytes == 0 {
        return Vec::new();
    }

    let filter_bytes = (text_bytes / TEXT_BYTES_PER_FILTER_BYTE).max(MIN_FILTER_BYTES);
    let mut filter = vec![0u8; filter_bytes.next_power_of_two()];
    for text in texts {
        insert(&mut filter, text);
        if let Cow::Owned(folded) = fold(text) {
            insert(&mut filter, &folded);
        }
    }
    shrink(filter)
}

/// Something to ask many filters for.
pub(crate) struct Probe {
    hashes: Vec<u32>,
}

impl Probe {
    /// For text in any case, written plainly or escaped. It must hold no backslash.
    pub(crate) fn for_text(text: &str) -> Self {
        Self::for_bytes(&fold(text.as_bytes()))
    }

    pub(crate) fn for_bytes(bytes: &[u8]) -> Self {
        let mut hashes = Vec::new();
        for_each_gram(bytes, |hash| hashes.push(hash));
        Self { hashes }
    }

    /// For a database that tests the bits itself. It must choose them as [`bit`] does.
    pub(crate) fn hashes(&self) -> &[u32] {
        &self.hashes
    }

    /// False only if the filter's block lacks it.
    pub(crate) fn may_be_in(&self, filter: &[u8]) -> bool {
        let is_set = |hash: &u32| {
            let (byte, mask) = bit(*hash, filter.len());
            filter[byte] & mask != 0
        };
        !filter.is_empty() && self.hashes.iter().all(is_set)
    }
}

fn insert(filter: &mut [u8], text: &[u8]) {
    for_each_gram(text, |hash| {
        let (byte, mask) = bit(hash, filter.len());
        filter[byte] |= mask;
    });
}

/// A filter's length is a power of two, so half of one has each bit at its place in its own half.
fn bit(hash: u32, filter_bytes: usize) -> (usize, u8) {
    ((hash >> 3) as usize & (filter_bytes - 1), 1 << (hash & 7))
}

fn shrink(mut filter: Vec<u8>) -> Vec<u8> {
    while filter.len() > MIN_FILTER_BYTES {
        let (low, high) = filter.split_at(filter.len() / 2);
        let halved: Vec<u8> = low.iter().zip(high).map(|(low, high)| low | high).collect();
        let bits_set: u32 = halved.iter().map(|byte| byte.count_ones()).sum();
        if f64::from(bits_set) > MAX_SHARE_SET * 8.0 * halved.len() as f64 {
            break;
        }
        filter = halved;
    }
    filter
}

#[inline]
fn for_each_gram(text: &[u8], mut visit: impl FnMut(u32)) {
    /// The bit that makes an ASCII letter lower case.
    const LOWER_CASE: u8 = 0x20;
    /// 2^64 divided by the golden ratio, which spreads keys evenly.
    const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
    let hash = |gram: u64| (gram.wrapping_mul(MULTIPLIER) >> 32) as u32;

    let mut last_eight = 0u64;
    for (position, byte) in text.iter().enumerate() {
        last_eight = (last_eight << 8) | u64::from(byte | LOWER_CASE);
        if position >= 3 {
            visit(hash(last_eight & u64::from(u32::MAX)));
        }
        if position >= 7 && byte.is_ascii_digit() {
            visit(hash(last_eight ^ (last_eight >> 29)));
        }
    }
}

/// Borrowed if only the case of ASCII letters would change, which grams ignore anyway.
fn fold(text: &[u8]) -> Cow<'_, [u8]> {
    let has_escapes = memchr::memchr_iter(b'\\', text).any(|at| text.get(at + 1) == Some(&b'u'));
    if !has_escapes && text.is_ascii() {
        return text.into();
    }

    // Tokens are text among other bytes, and only the text matters.
    let mut folded = String::with_capacity(text.len());
    for stretch in text.utf8_chunks() {
        let mut rest = stretch.valid();
        while let Some(character) = take_character(&mut rest) {
            folded.push(fold_case(character));
        }
    }
    // The bytes that are not ASCII may all have been numbers within tokens, and not letters.
    let had_nothing_to_fold =
        !has_escapes && folded.is_ascii() && folded.len() == count_ascii(text);
    if had_nothing_to_fold {
        return text.into();
    }
    folded.into_bytes().into()
}

fn count_ascii(text: &[u8]) -> usize {
    text.iter().filter(|byte| byte.is_ascii()).count()
}

/// Takes one character from the front, which may be written as an escape or a pair of them.
fn take_character(text: &mut &str) -> Option<char> {
    if let Some((first, after_first)) = unicode_escape(text) {
        if let Some(character) = char::from_u32(first.into()) {
            *text = after_first;
            return Some(character);
        }
        if let Some((second, after_second)) = unicode_escape(after_first)
            && let Some(Ok(character)) = char::decode_utf16([first, second]).next()
        {
            *text = after_second;
            return Some(character);
        }
    }

    let character = text.chars().next()?;
    *text = match character {
        // All at once, or a long row of them would be looked through again for each.
        '\\' => text.trim_start_matches('\\'),
        _ => &text[character.len_utf8()..],
    };
    Some(character)
}

/// The value of a leading `\uXXXX`, and what follows it. JSON within JSON has more backslashes.
fn unicode_escape(text: &str) -> Option<(u16, &str)> {
    let escaped = text.strip_prefix('\\')?.trim_start_matches('\\');
    let (digits, rest) = escaped.strip_prefix('u')?.split_at_checked(4)?;
    Some((u16::from_str_radix(digits, 16).ok()?, rest))
}

/// By way of upper case, so that a letter with two lower-case forms, as sigma has, gets one.
fn fold_case(character: char) -> char {
    if character.is_ascii() {
        return character;
    }
    let lower = |character: char| character.to_lowercase().next().unwrap_or(character);
    let mut upper = lower(character).to_uppercase();
    match (upper.next(), upper.next()) {
        (Some(only), None) => lower(only),
        _ => lower(character),
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    const SCRIPTS: [&str; 4] = [
        "abcdefghij0123 -",
        "абвгдежзик",
        "αβγδεσςζηθ",
        "急須茶碗返金注文😀🫖",
    ];

    fn letters(rng: &mut Rng, script: &str, count: usize) -> Vec<char> {
        let alphabet: Vec<_> = script.chars().collect();
        (0..count)
            .map(|_| alphabet[rng.usize(..alphabet.len())])
            .collect()
    }

    fn escaped(text: &str, backslashes: &str) -> String {
        let units = text.encode_utf16();
        units
            .map(|unit| format!("{backslashes}u{unit:04x}"))
            .collect()
    }

    #[test]
    fn a_filter_admits_all_that_its_block_holds_and_little_else() {
        let mut rng = Rng::with_seed(1);
        for script in SCRIPTS {
            let characters = letters(&mut rng, script, 60);
            let text = String::from_iter(&characters);

            for stored in [escaped(&text, r"\"), escaped(&text, r"\\"), text] {
                let filter = of(&[stored.as_bytes()]);
                for excerpt in characters.windows(9) {
                    let excerpt = String::from_iter(excerpt).to_uppercase();
                    assert!(Probe::for_text(&excerpt).may_be_in(&filter), "{excerpt}");
                }

                let false_positives = (0..200)
                    .map(|_| String::from_iter(letters(&mut rng, script, 30)))
                    .filter(|absent| Probe::for_text(absent).may_be_in(&filter))
                    .count();
                assert!(false_positives < 10, "{script}: {false_positives}");
            }
        }
    }
}

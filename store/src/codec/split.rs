//! Cuts a long string where its content says, so that a message is cut the same wherever it recurs.

/// Every cut is next to one of these, so text without them lies within one piece.
pub(crate) const CUTS_BESIDE: [char; 3] = ['"', '\n', '\\'];

/// Shorter text is not worth a piece of its own.
pub(super) const SHORTEST: usize = 64;
const SHORTEST_MARKUP: usize = 96;
const SHORTEST_LINES: usize = 256;

/// Calls `piece` with consecutive parts of `text`: each long JSON string's content, the markup
/// between those, and runs of lines.
pub(super) fn split<'a>(text: &'a str, mut piece: impl FnMut(&'a str)) {
    let bytes = text.as_bytes();
    let (mut start, mut after_quote) = (0, 0);
    let mut cut = |start: &mut usize, at: usize| {
        if at > *start {
            piece(&text[*start..at]);
            *start = at;
        }
    };
    for at in memchr::memchr3_iter(b'"', b'\n', b'\\', bytes) {
        let is_quote = bytes[at] == b'"';
        let is_line_end = bytes[at] == b'\n' || !is_quote && bytes.get(at + 1) == Some(&b'n');
        if is_quote && at - after_quote >= SHORTEST || is_line_end && at - after_quote.max(start) >= SHORTEST_LINES {
            cut(&mut start, after_quote);
            cut(&mut start, at);
        } else if is_quote && at - start >= SHORTEST_MARKUP && matches!(bytes[..at], [.., b'{'] | [.., b'{', b'\\']) {
            cut(&mut start, at);
        }
        if is_quote {
            after_quote = at + 1;
        }
    }
    cut(&mut start, text.len());
}

//! A list of names as one string, with a separator before and after each name.
//!
//! A list has a name exactly when it contains the list of that name alone, which SQL can test.

const SEPARATOR: char = '\u{1f}';

pub(super) fn join(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut list = String::from(SEPARATOR);
    for name in names {
        list.extend(name.as_ref().chars().filter(|letter| *letter != SEPARATOR));
        list.push(SEPARATOR);
    }
    list
}

pub(super) fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(SEPARATOR).filter(|name| !name.is_empty())
}

/// SQL that gives a row for each name of the list in `column`, and an empty one at each end.
pub(super) fn unnest(column: &str) -> String {
    format!(
        "unnest(string_split({column}, chr({})))",
        u32::from(SEPARATOR)
    )
}

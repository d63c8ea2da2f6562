//! Parts an error's own words from the stack trace that came with them.

const PYTHON_STACK: &str = "Traceback (most recent call last)";
/// As JavaScript prints it.
const STACK_FRAME: &str = "\n    at ";

pub(crate) fn without_stack(error: &str) -> &str {
    let message = match error.split_once(PYTHON_STACK) {
        // Python prints the error last.
        Some((message, stack)) if message.trim().is_empty() => {
            stack.trim_end().lines().last().unwrap_or_default()
        }
        Some((message, _)) => message,
        None => error,
    };
    without_javascript_stack(message)
}

pub(crate) fn without_javascript_stack(error: &str) -> &str {
    error
        .split_once(STACK_FRAME)
        .map_or(error, |(message, _)| message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_is_found_before_a_stack_or_after_it() {
        let python =
            "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'id'\n";
        assert_eq!(without_stack(python), "KeyError: 'id'");
        assert_eq!(without_stack(&format!("no id\n{python}")), "no id\n");
        assert_eq!(
            without_stack("Error: no id\n    at run (a.js:1:1)"),
            "Error: no id"
        );
        assert_eq!(without_stack("two\nlines"), "two\nlines");
    }
}

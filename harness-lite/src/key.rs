//! Keys, which name an effect by its place in the run.
//!
//! `3` is the third effect, `4.1` the second tool call of the fourth, and `4.1/2` the second effect
//! of the sub-agent that this call started. A key never depends on which of several parallel calls
//! finished first, so a resumed or replayed run arrives at the same ones.
//!
//! A *lane* is one agent's sequence of effects, named by the key of the call that started it.

/// The lane of the run's own agent, which no call started.
pub(crate) const TOP_LANE: &str = "";

/// The key of a lane's effect. They are numbered from 1.
pub(crate) fn effect_key(lane: &str, number: usize) -> String {
    if lane == TOP_LANE {
        number.to_string()
    } else {
        format!("{lane}/{number}")
    }
}

/// The key of one of an effect's tool calls. They are numbered from 0.
pub(crate) fn call_key(effect_key: &str, index: usize) -> String {
    format!("{effect_key}.{index}")
}

/// The lane that a key belongs to.
pub(crate) fn lane_of(key: &str) -> &str {
    match key.rsplit_once('/') {
        Some((lane, _)) => lane,
        None => TOP_LANE,
    }
}

/// Whether a key is of this sub-agent's lane, or of one below it.
pub(crate) fn is_within(key: &str, lane: &str) -> bool {
    key.strip_prefix(lane)
        .is_some_and(|rest| rest.starts_with('/'))
}

/// Sorts keys into the order in which their effects were asked for.
pub(crate) fn position(key: &str) -> Vec<usize> {
    key.split(['.', '/']).flat_map(str::parse).collect()
}

/// The top-level effect that a key belongs to.
pub fn root_of(key: &str) -> &str {
    match key.split_once(['.', '/']) {
        Some((root, _)) => root,
        None => key,
    }
}

//! How much must be deleted when a store passes its size limit.

/// A store over its limit is brought down to this share of it, which keeps compactions rare.
const TARGET_SHARE_OF_LIMIT: f64 = 0.8;

/// Roughly the bytes of a trace's rows in the tables other than `blocks`.
pub(crate) const TRACE_OVERHEAD_BYTES: u64 = 300;

/// The share of the store, from 0 to 1, that must go to meet the size limit.
pub(crate) fn share_to_free(size_bytes: u64, max_bytes: u64) -> f64 {
    if size_bytes <= max_bytes {
        return 0.0;
    }
    1.0 - TARGET_SHARE_OF_LIMIT * max_bytes as f64 / size_bytes as f64
}

//! Where a run's id comes from.

use backtrail_domain::TraceId;

/// A random id.
pub fn new_run_id() -> TraceId {
    let mut bytes = [0; 16];
    if getrandom::fill(&mut bytes).is_err() {
        fastrand::fill(&mut bytes);
    }
    TraceId::derive(&[&hex::encode(bytes)])
}

//! Learns from the `progress` table which runs other nodes have saved or deleted, for live pages.

use backtrail_domain::TraceId;
use foldhash::HashSet;

use super::client::read_id;
use super::shared::Shared;
use crate::error::Result;

/// A row gets its time before it can be seen, so each look goes back this far.
const OVERLAP_MS: i64 = 3000;

#[derive(Default)]
pub(super) struct News {
    /// The time of the latest row that was seen, by the server's clock.
    latest_ms: i64,
    /// What the last look found, with the times.
    seen: HashSet<(u128, i64)>,
}

impl News {
    pub(super) fn take(&mut self, shared: &Shared) -> Result<Vec<TraceId>> {
        let sql = format!(
            "SELECT DISTINCT id, toUnixTimestamp64Milli(at) FROM progress
             WHERE at > fromUnixTimestamp64Milli(toInt64({})) AND node <> {} AND mark % 2 = 1",
            (self.latest_ms - OVERLAP_MS).max(0),
            shared.nodes.id
        );
        let rows: Vec<(u128, i64)> = shared.client.statement().select(&sql)?;

        let mut ids = HashSet::default();
        for row @ &(id, at_ms) in &rows {
            self.latest_ms = self.latest_ms.max(at_ms);
            if !self.seen.contains(row) {
                ids.insert(read_id(id)?);
            }
        }
        self.seen = rows.into_iter().collect();
        Ok(ids.into_iter().collect())
    }
}

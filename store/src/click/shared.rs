//! The state that callers share with the commit thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashSet;
use parking_lot::Mutex;

use super::client::Client;
use super::nodes::Nodes;
use super::placements::StreamId;
use crate::blocks::BlockCache;

pub(super) struct Shared {
    pub(super) client: Arc<Client>,
    pub(super) nodes: Arc<Nodes>,
    pub(super) cache: BlockCache,
    /// The number of the latest block that this node stored.
    pub(super) version: AtomicU64,
    /// Streams whose summaries were saved while a sweep may have run, until that is looked into.
    pub(super) maybe_swept: Mutex<HashSet<StreamId>>,
}

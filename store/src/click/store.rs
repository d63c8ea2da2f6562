//! Implements [`Read`], [`Write`] and [`Peers`]: picks the statements for each call.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use backtrail_domain::{
    Facet, Group, GroupOrder, Note, Overview, Page, RunQuery, Sightings, Stats, Summary, Trace,
    TraceId, TrendPoint,
};
use parking_lot::Mutex;

use super::address::ClickHouseAddress;
use super::client::Client;
use super::filter::RunFilter;
use super::labels::{self, Owner};
use super::news::News;
use super::nodes::{Lock, Nodes};
use super::shared::Shared;
use super::writer::Writer;
use super::{outbox, placements, retention, runs, schema, stale, sweep, totals};
use crate::blocks::BlockCache;
use crate::commit_queue::CommitQueue;
use crate::contract::{
    Analysed, Change, Channel, ListedRun, NoteSubject, Peers, Pins, Post, Read, Share, Shelf, Tail,
    Write, keys_of,
};
use crate::copy::{copy_within, every_trace};
use crate::duck::DuckStore;
use crate::error::{Result, StoreError};
use crate::outline::Section;
use crate::page::{self, MAX_LIMIT};
use crate::{id_prefix, note_label, packed};

/// One node's hold on a database that others may use too.
pub struct ClickHouseStore {
    shared: Arc<Shared>,
    commit_queue: CommitQueue,
    news: Mutex<News>,
}

impl ClickHouseStore {
    /// Joins the nodes that use this database, and makes it if there is none.
    pub fn open(address: &ClickHouseAddress) -> Result<Self> {
        let client = Arc::new(schema::open(address)?);
        let shared = Arc::new(Shared {
            nodes: Nodes::join(client.clone())?,
            client,
            cache: BlockCache::default(),
            version: AtomicU64::new(0),
            maybe_swept: Mutex::default(),
        });

        stale::start_tidying(&shared)?;

        let mut writer = Writer::new();
        let for_writer = shared.clone();
        Ok(Self {
            commit_queue: CommitQueue::start(move |group| writer.commit(&for_writer, group))?,
            shared,
            news: Mutex::default(),
        })
    }

    fn client(&self) -> &Client {
        &self.shared.client
    }

    /// All of a query's filters, of which those on content are applied first.
    fn whole_filter(&self, query: &RunQuery) -> Result<RunFilter<'_>> {
        let mut filter = RunFilter::new(self.client(), query)?;
        if query.asks_about_content() {
            filter.require_key_in(&keys_of(&self.select(query)?));
        }
        Ok(filter)
    }

    /// Changes a label of a trace, which cannot be deleted meanwhile.
    fn label_trace(
        &self,
        id: TraceId,
        owner: Owner,
        name: &str,
        value: Option<&str>,
    ) -> Result<()> {
        let held = self.shared.nodes.lock(Lock::Labels)?;
        if placements::run_keys(self.client(), &[id])?.is_empty() {
            return Err(StoreError::NoSuchTrace(id));
        }
        labels::set(self.client(), owner, name, value)?;
        held.check()
    }
}

impl Read for ClickHouseStore {
    fn version(&self) -> u64 {
        self.shared.version.load(Ordering::SeqCst)
    }

    fn changes(&self, since: u64) -> Result<Vec<Change>> {
        let mut changes = self.shared.stale(Share::AllNodes)?;
        changes.retain(|change| change.last > since);
        Ok(changes)
    }

    fn follow(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>> {
        self.shared.follow(tails)
    }

    fn packed(&self, id: TraceId) -> Result<Option<Vec<u8>>> {
        self.trace(id)?.as_ref().map(packed::pack).transpose()
    }

    fn find(&self, prefix: &str) -> Result<Vec<TraceId>> {
        id_prefix::find(prefix, |range| {
            runs::ids_among(
                self.client(),
                &placements::keys_within(self.client(), range)?,
            )
        })
    }

    fn run(&self, id: TraceId) -> Result<Option<Summary>> {
        runs::summary(self.client(), id)
    }

    fn runs(&self, query: &RunQuery) -> Result<Page> {
        page::load(&*self.shared, query)
    }

    fn select(&self, query: &RunQuery) -> Result<Vec<ListedRun>> {
        page::select(&*self.shared, query, MAX_LIMIT)
    }

    fn summaries(&self, runs: &[ListedRun]) -> Result<Vec<Summary>> {
        page::summaries_in_order(&*self.shared, runs)
    }

    fn outlines(&self, listed: &[ListedRun], section: Section) -> Result<Vec<Option<Vec<u8>>>> {
        runs::outlines(self.client(), &keys_of(listed), section)
    }

    fn stats(&self) -> Result<Stats> {
        totals::stats(self.client())
    }

    fn overview(&self, query: &RunQuery) -> Result<Overview> {
        totals::overview(&RunFilter::new(self.client(), query)?)
    }

    fn count(&self, query: &RunQuery) -> Result<u64> {
        totals::count(&self.whole_filter(query)?)
    }

    fn groups(
        &self,
        query: &RunQuery,
        facet: Facet,
        order: GroupOrder,
        window: Range<usize>,
    ) -> Result<Vec<Group>> {
        totals::groups(&self.whole_filter(query)?, facet, order, window)
    }

    fn sightings(&self, query: &RunQuery) -> Result<Vec<Sightings>> {
        totals::sightings(&self.whole_filter(query)?)
    }

    fn trends(&self, query: &RunQuery, bucket_ms: u64) -> Result<Vec<TrendPoint>> {
        totals::trends(&self.whole_filter(query)?, bucket_ms)
    }

    fn entries(&self, shelf: Shelf) -> Result<BTreeMap<String, String>> {
        labels::load(self.client(), Owner::Shelf(shelf))
    }

    fn outbox(&self, channel: Channel, limit: usize) -> Result<Vec<Post>> {
        outbox::oldest(self.client(), channel, limit)
    }

    fn analysed_through(&self) -> Result<u64> {
        Ok(0)
    }

    fn outdated(&self, analyser: &str, now_ns: u64, limit: usize) -> Result<Vec<TraceId>> {
        runs::outdated(&self.shared, analyser, now_ns, limit)
    }

    fn notes(&self, id: TraceId) -> Result<Vec<(NoteSubject, Note)>> {
        let labels = labels::load(self.client(), Owner::Notes(id))?;
        labels
            .iter()
            .map(|(name, value)| note_label::parse(name, value))
            .collect()
    }

    fn traces_with_numbered_notes(&self) -> Result<Vec<TraceId>> {
        labels::traces_with_numbered_notes(self.client())
    }

    fn is_pinned(&self, id: TraceId) -> Result<bool> {
        Ok(!labels::load(self.client(), Owner::Pin(id))?.is_empty())
    }

    fn expired(&self, before_ns: u64, max_bytes: u64) -> Result<Vec<TraceId>> {
        retention::expired(self.client(), before_ns, max_bytes)
    }

    fn size_bytes(&self) -> u64 {
        retention::size_bytes(self.client()).unwrap_or(0)
    }

    fn has_deleted(&self) -> Result<bool> {
        retention::has_deleted(self.client())
    }

    fn check_room(&self) -> Result<()> {
        self.client().check_open()?;
        self.shared.nodes.check_reachable()
    }

    fn back_up(&self, file: &Path) -> Result<()> {
        self.back_up_within(&every_trace(), file)
    }

    fn peers(&self) -> Option<&dyn Peers> {
        Some(self)
    }
}

impl Write for ClickHouseStore {
    fn append(&self, traces: Vec<Trace>) -> Result<usize> {
        self.check_room()?;
        self.commit_queue.append(traces)
    }

    fn save(&self, analysed: &[Analysed], analyser: &str, _through: u64) -> Result<()> {
        runs::save(&self.shared, analysed, analyser)
    }

    fn annotate(&self, id: TraceId, subject: &NoteSubject, note: &Note) -> Result<()> {
        let value = note_label::value(note)?;
        self.label_trace(
            id,
            Owner::Notes(id),
            &note_label::name(subject),
            value.as_deref(),
        )
    }

    fn pin(&self, id: TraceId, pinned: bool) -> Result<()> {
        self.label_trace(id, Owner::Pin(id), "", pinned.then_some(""))
    }

    fn set_entry(&self, shelf: Shelf, name: &str, value: Option<&str>) -> Result<()> {
        labels::set(self.client(), Owner::Shelf(shelf), name, value)
    }

    fn enqueue(&self, channel: Channel, posts: &[Post]) -> Result<()> {
        outbox::add(self.client(), channel, posts)
    }

    fn mark_delivered(&self, _channel: Channel, posts: &[Post]) -> Result<()> {
        outbox::remove(self.client(), posts)
    }

    fn delete(&self, ids: &[TraceId]) -> Result<()> {
        retention::delete(&self.shared, ids, Pins::Ignored)?;
        Ok(())
    }

    fn delete_unpinned(&self, ids: &[TraceId]) -> Result<Vec<TraceId>> {
        retention::delete(&self.shared, ids, Pins::Spared)
    }

    fn compact(&self) -> Result<()> {
        sweep::sweep(&self.shared)
    }

    fn close(&self) -> Result<()> {
        self.shared.nodes.leave();
        self.client().close();
        Ok(())
    }
}

impl Peers for ClickHouseStore {
    fn stale(&self, share: Share) -> Result<Vec<Change>> {
        self.shared.stale(share)
    }

    fn changed_elsewhere(&self) -> Result<Vec<TraceId>> {
        self.news.lock().take(&self.shared)
    }

    fn is_courier(&self, channel: Channel) -> Result<bool> {
        self.shared.nodes.is_courier(channel)
    }

    fn back_up_within(&self, scope: &RunQuery, file: &Path) -> Result<()> {
        let backup = DuckStore::open(file)?;
        // No analyser has this name, so whoever opens the copy analyses it with their own settings.
        copy_within(scope, self, &backup, "backup", &|_| {})?;
        backup.close()
    }

    fn agree_on(&self, name: &str, proposal: &str) -> Result<String> {
        // Nearly always it is there, and a node that starts need not wait for a dead one's lock.
        if let Some(agreed) = self.entries(Shelf::Settings)?.remove(name) {
            return Ok(agreed);
        }
        let _held = self.shared.nodes.lock(Lock::Labels)?;
        if let Some(agreed) = self.entries(Shelf::Settings)?.remove(name) {
            return Ok(agreed);
        }
        self.set_entry(Shelf::Settings, name, Some(proposal))?;
        Ok(proposal.to_owned())
    }
}

//! Implements [`Read`] and [`Write`]: picks the lock and the statements for each call.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use backtrail_domain::{
    Facet, Group, GroupOrder, Note, Overview, Page, RunQuery, Sightings, Stats, Summary, Trace,
    TraceId, TrendPoint,
};
use duckdb::Connection;
use foldhash::HashSet;
use parking_lot::Mutex;

use super::filter::RunFilter;
use super::handle::Handle;
use super::labels::{self, LabelKind};

use super::placements::Keys;
use super::runs::CompressedRun;
use super::shared::Shared;
use super::sole_analyser::SoleAnalyser;
use super::sql::{execute, key_in};
use super::upgrade::UpgradeProgress;
use super::{
    entries, file, groups, notes, outbox, outlines, overview, retention, rewrite, runs, sightings,
    sweep,
};
use crate::commit_queue::CommitQueue;
use crate::contract::{
    Analysed, Change, Channel, ListedRun, NoteSubject, Pins, Post, Read, Shelf, Tail, Write,
    keys_of,
};
use crate::error::{Result, StoreError};
use crate::id_prefix;
use crate::outline::Section;
use crate::page::{self, MAX_LIMIT};
use crate::size_limit::share_to_free;

/// Ingestion waits while this many traces are deleted, and then has its turn.
const DELETIONS_PER_WRITE: usize = 1000;

pub struct DuckStore {
    shared: Arc<Shared>,
    commit_queue: CommitQueue,

    sole_analyser: SoleAnalyser,
    /// Held by whoever sweeps or replaces the file.
    upkeep: Mutex<()>,
}

impl DuckStore {
    /// Opens the store in `file`, or makes it. One process at a time can hold a file.
    pub fn open(file: &Path) -> Result<Self> {
        Self::open_reporting(file, &|_| {})
    }

    /// Like [`Self::open`], and tells how far it has got if the file must be upgraded first.
    pub fn open_reporting(file: &Path, report: &dyn Fn(UpgradeProgress)) -> Result<Self> {
        Self::start(Handle::open(file, report)?)
    }

    pub fn in_memory() -> Result<Self> {
        Self::start(Handle::in_memory()?)
    }

    fn start(handle: Handle) -> Result<Self> {
        let shared = Arc::new(Shared::new(handle)?);
        // An idle thread must not hold the file open after the store is dropped.
        let weak = Arc::downgrade(&shared);
        let commit_queue = CommitQueue::start(move |group| {
            weak.upgrade().ok_or(StoreError::Closed)?.commit(group)
        })?;
        Ok(Self {
            commit_queue,
            shared,

            sole_analyser: SoleAnalyser::default(),
            upkeep: Mutex::default(),
        })
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.shared.read(query)
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.shared.write(|_, connection| change(connection))
    }

    /// Changes something that belongs to a trace, which cannot be deleted meanwhile.
    fn write_to_trace(
        &self,
        id: TraceId,
        change: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        self.write(|connection| {
            if self.keys(connection, [id])?.is_empty() {
                return Err(StoreError::NoSuchTrace(id));
            }
            change(connection)
        })
    }

    fn keys(
        &self,
        connection: &Connection,
        ids: impl IntoIterator<Item = TraceId>,
    ) -> Result<Keys> {
        self.shared.records.placements.keys(connection, ids)
    }

    /// All of a query's filters as one condition, for which those on content are applied first.
    fn whole_filter(&self, query: &RunQuery) -> Result<RunFilter> {
        let mut filter = RunFilter::new(query);
        if query.asks_about_content() {
            filter.require(key_in(&keys_of(&self.select(query)?)));
        }
        Ok(filter)
    }

    /// Returns the ids that it deleted, once each and in the order given.
    fn delete_traces(&self, ids: &[TraceId], pins: Pins) -> Result<Vec<TraceId>> {
        let mut deleted = Vec::new();
        for group in ids.chunks(DELETIONS_PER_WRITE) {
            let mut keys = self.delete_group(group, pins)?;
            deleted.extend(group.iter().filter(|id| keys.remove(id).is_some()));
        }
        Ok(deleted)
    }

    fn delete_group(&self, ids: &[TraceId], pins: Pins) -> Result<Keys> {
        let placements = &self.shared.records.placements;
        self.shared.write(|writer, connection| {
            let mut keys = self.keys(connection, ids.iter().copied())?;
            if pins == Pins::Spared {
                let pinned = retention::pinned_among(connection, ids)?;
                keys.retain(|id, _| !pinned.contains(id));
            }
            if keys.is_empty() {
                return Ok(keys);
            }

            writer.note_changed(&keys);
            placements.file(connection)?;
            retention::delete(connection, &keys)?;
            // A run that merely expired is still announced.
            if pins == Pins::Ignored {
                outbox::remove_about(connection, ids)?;
            }

            placements.forget(&keys.values().copied().collect::<HashSet<_>>());
            for id in keys.keys() {
                writer.forget_trace(*id);
            }
            Ok(keys)
        })
    }
}

impl Read for DuckStore {
    fn version(&self) -> u64 {
        self.shared.version()
    }

    fn changes(&self, since: u64) -> Result<Vec<Change>> {
        self.read(|connection| self.shared.records.placements.changes(connection, since))
    }

    fn follow(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>> {
        self.read(|connection| self.shared.records.follow(connection, tails))
    }

    fn packed(&self, id: TraceId) -> Result<Option<Vec<u8>>> {
        self.read(|connection| self.shared.records.packed(connection, id))
    }

    fn find(&self, prefix: &str) -> Result<Vec<TraceId>> {
        id_prefix::find(prefix, |range| {
            self.read(|connection| runs::ids_within(connection, range))
        })
    }

    fn run(&self, id: TraceId) -> Result<Option<Summary>> {
        self.read(|connection| runs::summary(connection, id))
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

    fn outlines(&self, runs: &[ListedRun], section: Section) -> Result<Vec<Option<Vec<u8>>>> {
        self.read(|connection| outlines::load(connection, &keys_of(runs), section))
    }

    fn stats(&self) -> Result<Stats> {
        self.read(runs::stats)
    }

    fn overview(&self, query: &RunQuery) -> Result<Overview> {
        self.read(|connection| overview::load(connection, query))
    }

    fn count(&self, query: &RunQuery) -> Result<u64> {
        let filter = self.whole_filter(query)?;
        self.read(|connection| groups::count(connection, &filter))
    }

    fn groups(
        &self,
        query: &RunQuery,
        facet: Facet,
        order: GroupOrder,
        window: Range<usize>,
    ) -> Result<Vec<Group>> {
        let filter = self.whole_filter(query)?;
        self.read(|connection| groups::load(connection, &filter, facet, order, window))
    }

    fn sightings(&self, query: &RunQuery) -> Result<Vec<Sightings>> {
        let filter = self.whole_filter(query)?;
        self.read(|connection| sightings::load(connection, &filter))
    }

    fn trends(&self, query: &RunQuery, bucket_ms: u64) -> Result<Vec<TrendPoint>> {
        let filter = self.whole_filter(query)?;
        self.read(|connection| sightings::trends(connection, &filter, bucket_ms))
    }

    fn entries(&self, shelf: Shelf) -> Result<BTreeMap<String, String>> {
        self.read(|connection| entries::load(connection, shelf))
    }

    fn outbox(&self, channel: Channel, limit: usize) -> Result<Vec<Post>> {
        self.read(|connection| outbox::oldest(connection, channel, limit))
    }

    fn analysed_through(&self) -> Result<u64> {
        self.read(runs::analysed_through)
    }

    fn outdated(&self, analyser: &str, now_ns: u64, limit: usize) -> Result<Vec<TraceId>> {
        let mut outdated = self.read(|connection| runs::due(connection, now_ns, limit))?;

        // The quick way may write a label. If that fails, as on a full disk, reading must go on.
        let sole_analyser = &self.sole_analyser;
        let quick_way =
            |connection: &Connection| sole_analyser.saved_by_others(connection, analyser, limit);
        let saved_by_others = (self.shared.room.check_for_background_write())
            .and_then(|()| self.write(quick_way))
            .or_else(|_| self.read(|connection| runs::not_saved_by(connection, analyser, limit)))?;

        outdated.extend(saved_by_others);
        outdated.truncate(limit);
        Ok(outdated)
    }

    fn notes(&self, id: TraceId) -> Result<Vec<(NoteSubject, Note)>> {
        self.read(|connection| notes::of_trace(connection, id))
    }

    fn traces_with_numbered_notes(&self) -> Result<Vec<TraceId>> {
        self.read(notes::traces_with_numbered_notes)
    }

    fn is_pinned(&self, id: TraceId) -> Result<bool> {
        let pins = self.read(|connection| labels::values(connection, id, LabelKind::Pin))?;
        Ok(!pins.is_empty())
    }

    fn expired(&self, before_ns: u64, max_bytes: u64) -> Result<Vec<TraceId>> {
        self.write(|connection| self.shared.records.placements.file(connection))?;
        let share = share_to_free(self.size_bytes(), max_bytes);
        self.read(|connection| retention::expired(connection, before_ns, share))
    }

    fn size_bytes(&self) -> u64 {
        self.shared.handle.path().map_or(0, file::size_with_log)
    }

    fn has_deleted(&self) -> Result<bool> {
        self.read(retention::has_deleted)
    }

    fn check_room(&self) -> Result<()> {
        self.shared.room.check_for_records()
    }

    fn back_up(&self, destination: &Path) -> Result<()> {
        let _upkeep = self.upkeep.lock();
        match sweep::sweep(&self.shared) {
            // A backup matters most then. It keeps the marks, so it is swept when it is restored.
            Ok(()) | Err(StoreError::Full) => {}
            Err(error) => return Err(error),
        }
        self.read(|connection| file::copy(connection, destination))
    }
}

impl Write for DuckStore {
    fn append(&self, traces: Vec<Trace>) -> Result<usize> {
        self.check_room()?;
        self.commit_queue.append(traces)
    }

    fn save(&self, analysed: &[Analysed], analyser: &str, through: u64) -> Result<()> {
        self.shared.room.check_for_background_write()?;

        // Compressing is the slow part, so it is done before the writer's lock is taken.
        let compressed = analysed.iter().map(CompressedRun::new);
        let compressed = compressed.collect::<Result<Vec<_>>>()?;

        self.shared.write(|writer, connection| {
            // Looked up under the lock, so that a trace deleted meanwhile gets no summary.
            let ids = analysed.iter().map(|run| run.summary.trace_id);
            let keys = self.keys(connection, ids)?;
            writer.note_changed(&keys);
            self.sole_analyser.before_save(connection, analyser)?;
            runs::save(connection, &compressed, &keys, analyser, through)
        })
    }

    fn annotate(&self, id: TraceId, subject: &NoteSubject, note: &Note) -> Result<()> {
        self.write_to_trace(id, |connection| notes::set(connection, id, subject, note))
    }

    fn pin(&self, id: TraceId, pinned: bool) -> Result<()> {
        self.write_to_trace(id, |connection| {
            if pinned {
                labels::set(connection, id, LabelKind::Pin, labels::UNNAMED, "")
            } else {
                labels::remove(connection, id, LabelKind::Pin, labels::UNNAMED)
            }
        })
    }

    fn set_entry(&self, shelf: Shelf, name: &str, value: Option<&str>) -> Result<()> {
        self.write(|connection| entries::set(connection, shelf, name, value))
    }

    fn enqueue(&self, channel: Channel, posts: &[Post]) -> Result<()> {
        // Most posts are offered again and again, and ingestion need not wait to learn that.
        if posts.is_empty()
            || self
                .read(|connection| outbox::unclaimed(connection, posts))?
                .is_empty()
        {
            return Ok(());
        }
        self.write(|connection| outbox::add(connection, channel, posts))
    }

    fn mark_delivered(&self, _channel: Channel, posts: &[Post]) -> Result<()> {
        self.write(|connection| outbox::remove(connection, posts))
    }

    fn delete(&self, ids: &[TraceId]) -> Result<()> {
        self.delete_traces(ids, Pins::Ignored)?;
        Ok(())
    }

    fn delete_unpinned(&self, ids: &[TraceId]) -> Result<Vec<TraceId>> {
        self.delete_traces(ids, Pins::Spared)
    }

    fn compact(&self) -> Result<()> {
        let _upkeep = self.upkeep.lock();
        sweep::sweep(&self.shared)?;
        match self.shared.handle.path() {
            Some(path) => rewrite::replace_file(&self.shared, path),
            None => {
                self.write(|connection| execute(connection, "DELETE FROM deleted WHERE is_swept"))
            }
        }
    }

    fn close(&self) -> Result<()> {
        self.shared.close()
    }
}

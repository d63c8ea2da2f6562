//! What every back end promises. All calls block.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use backtrail_domain::{
    Cursor, Facet, Group, GroupOrder, Note, Overview, Page, RunQuery, Sightings, Stats, StepId,
    Summary, Trace, TraceId, TrendPoint,
};

use crate::codec::Decoder;
use crate::error::Result;
use crate::outline::{Outline, Section};
use crate::streams::{Revision, Streams};

/// Traces that are decoded together take about this much memory.
const GROUP_WEIGHT_BYTES: u64 = 8 << 20;

pub trait Store: Read + Write {}

impl<T: Read + Write> Store for T {}

pub trait Read: Send + Sync {
    /// Rises with each commit of records that this process makes. It is the commit's time in Unix
    /// nanoseconds.
    fn version(&self) -> u64;

    /// The traces that got records after version `since`, at least until they are analysed.
    fn changes(&self, since: u64) -> Result<Vec<Change>>;

    /// For each tail, the records that it has not given yet, in the order stored.
    /// An unknown trace has none. After an error, the tails must be dropped.
    ///
    /// Fails with [`NoSuchTrace`](crate::StoreError::NoSuchTrace) if another node has deleted
    /// records that a tail has given.
    fn follow(&self, tails: &mut [&mut Tail]) -> Result<Vec<Trace>>;

    /// Everything stored for a trace, equal to what was appended. `None` for an unknown id.
    fn trace(&self, id: TraceId) -> Result<Option<Trace>> {
        let mut tail = Tail::new(id);
        let mut traces = self.follow(&mut [&mut tail])?;
        if tail.version() == 0 {
            return Ok(None);
        }
        Ok(traces.pop())
    }

    /// The same for [`unpack`](crate::unpack), in a form that holds what the trace repeats once.
    fn packed(&self, id: TraceId) -> Result<Option<Vec<u8>>>;

    /// A few of the analysed traces whose id starts with these hex digits.
    fn find(&self, prefix: &str) -> Result<Vec<TraceId>>;

    /// `None` for a trace that is unknown or not analysed yet.
    fn run(&self, id: TraceId) -> Result<Option<Summary>>;

    /// One page of the runs that pass the query's filters, in its order.
    fn runs(&self, query: &RunQuery) -> Result<Page>;

    /// All the runs that pass the query's filters, in its order, whatever its limit.
    fn select(&self, query: &RunQuery) -> Result<Vec<ListedRun>>;

    /// In the order given, without the runs that have been deleted since they were listed.
    fn summaries(&self, runs: &[ListedRun]) -> Result<Vec<Summary>>;

    /// For each run, that section of the outline that was saved with it, if one was.
    fn outlines(&self, runs: &[ListedRun], section: Section) -> Result<Vec<Option<Vec<u8>>>>;

    fn stats(&self) -> Result<Stats>;

    /// Adds up the runs that pass the query's filters, ignoring those on content.
    fn overview(&self, query: &RunQuery) -> Result<Overview>;

    /// How many runs pass the query's filters.
    fn count(&self, query: &RunQuery) -> Result<u64>;

    /// The runs that pass, by each name that they have. `window` picks from the ordered groups.
    fn groups(
        &self,
        query: &RunQuery,
        facet: Facet,
        order: GroupOrder,
        window: Range<usize>,
    ) -> Result<Vec<Group>>;

    /// The problems of the runs that pass: most runs first, and then the latest.
    fn sightings(&self, query: &RunQuery) -> Result<Vec<Sightings>>;

    /// The same by period, oldest first. Periods start at multiples of `bucket_ms`, which is not 0.
    fn trends(&self, query: &RunQuery, bucket_ms: u64) -> Result<Vec<TrendPoint>>;

    /// By name.
    fn entries(&self, shelf: Shelf) -> Result<BTreeMap<String, String>>;

    /// The oldest posts that have not been delivered.
    fn outbox(&self, channel: Channel, limit: usize) -> Result<Vec<Post>>;

    /// The highest `through` given to [`Write::save`], from which analysis goes on after a restart.
    /// A store with [`Peers`] has no use for it, and gives 0.
    fn analysed_through(&self) -> Result<u64>;

    /// Up to `limit` runs that another analyser saved or whose review is due. With [`Peers`],
    /// only those of this node's share.
    fn outdated(&self, analyser: &str, now_ns: u64, limit: usize) -> Result<Vec<TraceId>>;

    /// A trace's notes, each with what it is about. A note's own `step` is as it was when written.
    fn notes(&self, id: TraceId) -> Result<Vec<(NoteSubject, Note)>>;

    /// The traces that still have a note about a [`NoteSubject::StepNumber`].
    fn traces_with_numbered_notes(&self) -> Result<Vec<TraceId>>;

    fn is_pinned(&self, id: TraceId) -> Result<bool>;

    /// Unpinned traces to delete, oldest first: those last written before `before_ns`, and enough
    /// others to bring the store under `max_bytes`.
    fn expired(&self, before_ns: u64, max_bytes: u64) -> Result<Vec<TraceId>>;

    /// The space taken on disk. It shrinks only at [`Write::compact`].
    fn size_bytes(&self) -> u64;

    /// Whether anything of a deleted trace may still be on disk, for [`Write::compact`] to remove.
    fn has_deleted(&self) -> Result<bool>;

    /// Fails with [`Full`](crate::StoreError::Full) if [`Write::append`] would. It is cheap.
    fn check_room(&self) -> Result<()>;

    /// Writes a copy to a new DuckDB file, with nothing of deleted traces, while reads and writes go
    /// on. With [`Peers`] each run is as it was at some moment, and otherwise all are at the same.
    fn back_up(&self, file: &Path) -> Result<()>;

    /// `None` if no other process can use the store at the same time.
    fn peers(&self) -> Option<&dyn Peers> {
        None
    }
}

/// How the nodes that share a store divide its work. Their commits have no common order, so
/// [`Read::version`] cannot say how far analysis has got.
pub trait Peers {
    /// The traces with records that no summary covers. Each falls to one of the living nodes.
    fn stale(&self, share: Share) -> Result<Vec<Change>>;

    /// The runs that other nodes have saved or deleted since this was last called.
    fn changed_elsewhere(&self) -> Result<Vec<TraceId>>;

    /// Offers to deliver a channel's posts, and says whether this is the node to do so at present.
    fn is_courier(&self, channel: Channel) -> Result<bool>;

    /// The value of an entry of [`Shelf::Settings`], which is that of the first node to propose one.
    fn agree_on(&self, name: &str, proposal: &str) -> Result<String>;

    /// [`Read::back_up`] for some of the runs, since a shared store may be too large to copy whole.
    fn back_up_within(&self, scope: &RunQuery, file: &Path) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    ThisNode,
    AllNodes,
}

pub trait Write: Send + Sync {
    /// Returns once the records are durable, with how many were new. On an error none is stored.
    ///
    /// A span whose trace and span id are stored already is dropped, and so is a log record equal
    /// to a stored one. Each trace appears once in `traces`.
    ///
    /// With [`Peers`], records may be stored despite an error, and a repeat may be counted as new.
    /// No read gives it twice.
    fn append(&self, traces: Vec<Trace>) -> Result<usize>;

    /// Replaces the summaries of stored traces, and ignores others. Every change up to version
    /// `through` has now been analysed.
    fn save(&self, runs: &[Analysed], analyser: &str, through: u64) -> Result<()>;

    /// Replaces the note on the same subject. An empty note removes it.
    ///
    /// Fails with [`NoSuchTrace`](crate::StoreError::NoSuchTrace) if the trace is not stored.
    fn annotate(&self, id: TraceId, subject: &NoteSubject, note: &Note) -> Result<()>;

    /// Once a pin has returned, [`Write::delete_unpinned`] spares the trace.
    ///
    /// Fails with [`NoSuchTrace`](crate::StoreError::NoSuchTrace) if the trace is not stored.
    fn pin(&self, id: TraceId, pinned: bool) -> Result<()>;

    /// Replaces an entry. `None` removes it.
    fn set_entry(&self, shelf: Shelf, name: &str, value: Option<&str>) -> Result<()>;

    /// Adds posts to the outbox, durably. One whose `about` and `name` were ever added is ignored.
    fn enqueue(&self, channel: Channel, posts: &[Post]) -> Result<()>;

    /// Takes posts out of the outbox.
    fn mark_delivered(&self, channel: Channel, posts: &[Post]) -> Result<()>;

    /// Removes traces, even pinned ones, with all that belongs to them. Unknown ids are ignored.
    ///
    /// No read finds them afterwards, but their bytes stay until [`Write::compact`].
    fn delete(&self, ids: &[TraceId]) -> Result<()>;

    /// Like [`Write::delete`], but spares pinned traces. Returns the ids that it deleted, once
    /// each and in the order given.
    ///
    /// The check and the deletion are one step: a concurrent [`Write::pin`] either saves the trace
    /// or fails.
    fn delete_unpinned(&self, ids: &[TraceId]) -> Result<Vec<TraceId>>;

    /// Gives the space of deleted traces back, and leaves none of their content in the file but
    /// what other traces share. Reads and writes go on meanwhile.
    fn compact(&self) -> Result<()>;

    /// Finishes pending writes and lets go of the file. Later calls fail.
    fn close(&self) -> Result<()>;
}

/// Whether a deletion heeds them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pins {
    Spared,
    Ignored,
}

/// A set of small values that belong to no trace. These names are stored.
#[derive(Clone, Copy, Debug, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum Shelf {
    /// What people decided about each problem, by its id.
    Problems,
    Settings,
}

/// Where a post is to go. These names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    Webhook,
    Alert,
}

/// A message for the user's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Post {
    /// A trace, or an id that stands for something else. [`Write::delete`] of it drops the post.
    pub about: TraceId,
    /// Tells it from the others about the same thing.
    pub name: String,
    pub body: String,
}

/// A trace that got new records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    pub trace_id: TraceId,
    /// The earliest and the latest of the versions that touched it.
    pub first: u64,
    pub last: u64,
}

/// A run that a query found, by which more of it can be read.
#[derive(Clone, Copy)]
pub struct ListedRun {
    pub(crate) id: TraceId,
    /// The back end's own number for the trace. Later traces have higher ones.
    pub(crate) key: u64,
    pub(crate) span_count: u64,
    /// Roughly the memory that its records take.
    pub(crate) weight_bytes: u64,
    /// Continues the list after this run.
    pub(crate) cursor: Cursor,
}

pub(crate) fn keys_of(runs: &[ListedRun]) -> Vec<u64> {
    runs.iter().map(|run| run.key).collect()
}

/// Splits runs into groups that are small enough to decode at once.
pub(crate) fn groups_by_weight(runs: &[ListedRun]) -> Vec<&[ListedRun]> {
    groups_within(runs, GROUP_WEIGHT_BYTES, |run| run.weight_bytes)
}

/// Splits runs into groups whose sizes add up to no more than `limit`. A larger run is alone.
pub(crate) fn groups_within(
    runs: &[ListedRun],
    limit: u64,
    size: fn(&ListedRun) -> u64,
) -> Vec<&[ListedRun]> {
    let mut total = runs.first().map_or(0, size);
    let groups = runs.chunk_by(|_, next| {
        total += size(next);
        let fits = total <= limit;
        if !fits {
            total = size(next);
        }
        fits
    });
    groups.collect()
}

/// What a note is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoteSubject {
    Run,
    Step(StepId),
    /// How version 0.1.0 named a step. Such notes are moved to their step's lasting identity.
    StepNumber(usize),
}

/// How far a growing trace has been read.
pub struct Tail {
    pub(crate) id: TraceId,
    /// The back end's own number for the trace, once it has been looked up.
    pub(crate) key: Option<u64>,
    pub(crate) version: u64,
    pub(crate) decoder: Decoder,
    /// Takes the place of `key` and `decoder` where a trace can have several writers.
    pub(crate) streams: Streams,
}

impl Tail {
    pub fn new(id: TraceId) -> Self {
        Self {
            id,
            key: None,
            version: 0,
            decoder: Decoder::default(),
            streams: Streams::default(),
        }
    }

    /// The version of the latest records given, or 0 before any.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Roughly the memory that the records given so far take.
    pub fn weight_bytes(&self) -> usize {
        self.decoder.weight_bytes() + self.streams.weight_bytes()
    }

    /// Which records it has given.
    pub fn revision(&self) -> Revision {
        self.streams.revision()
    }
}

/// A run's summary, ready to be saved.
#[derive(Clone, Debug)]
pub struct Analysed {
    pub summary: Summary,
    /// The version of the trace that was read.
    pub version: u64,
    /// The records that were read. `None` stands for all that are stored.
    pub revision: Option<Revision>,
    /// When to analyse it again even if nothing arrives.
    pub review_at_ns: Option<u64>,
    /// Without one, SQL has to decode the trace for its steps and spans.
    pub outline: Option<Outline>,
    /// See [`Tail::weight_bytes`].
    pub weight_bytes: usize,
}

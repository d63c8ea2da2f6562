//! Which nodes are alive, and what each has claimed.
//!
//! A *beat* writes this node's row and then reads everyone's. Of two nodes that claim the same thing,
//! at least one therefore sees the other's claim, which is all that a lock needs. A node is alive
//! for [`LEASE`] after its last beat, by the server's clock, and its claims end with it.
//!
//! Invariant: a node that may have been taken for dead finds that out before it makes a commit
//! count, and before each step of a sweep.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use clickhouse::Row;
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::client::Client;
use crate::clock::now_ns;
use crate::contract::Channel;
use crate::error::{OrFailed, Result, StoreError};

/// Keys and the numbers of blocks leave the node's slot when divided by this.
pub(super) const SLOTS: u64 = 1024;

const BEAT_INTERVAL: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(10);
/// A node relies on a beat for this long, which leaves what it then begins time to finish.
const TRUSTED: Duration = Duration::from_secs(5);
const MAX_BACKOFF_MS: u64 = 1000;
const MAX_WAIT_FOR_COMMITS: Duration = Duration::from_secs(300);

/// The role of a node that analyses in the background.
const ANALYSER: &str = "analyser";

pub(super) struct Nodes {
    client: Arc<Client>,
    /// For the beats, which also tell whether the server hangs.
    probe: Client,
    /// The time at which this node joined, with its last digits random.
    pub(super) id: u64,
    /// The number of beats. Held during each, so that they are written in order.
    beats: Mutex<u64>,
    state: Mutex<State>,
    /// The table tells nodes apart, and these the threads of this one.
    labels_lock: Mutex<()>,
    sweep_lock: Mutex<()>,
}

struct State {
    slot: u64,
    roles: BTreeSet<String>,
    has_left: bool,
    epoch: Epoch,
    /// The latest sweep when the commit that is under way began.
    committing_since: Option<u64>,
    /// The living nodes, this one included, oldest first.
    living: Vec<Beat>,
    /// When the last beat that succeeded began.
    beat_at: Instant,
    failure: Option<StoreError>,
}

/// While it stays the same, no piece that this node has written or read of has been erased.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Epoch {
    /// When the latest sweep began.
    pub(super) sweep: u64,
    /// How often this node may have been taken for dead.
    lapses: u64,
}

#[derive(Row, Serialize, Deserialize)]
struct Beat {
    node: u64,
    beat: u64,
    slot: u64,
    roles: Vec<String>,
    latest_sweep: u64,
    /// No commit of this node's that began before this sweep is still under way.
    heeded_sweep: u64,
    has_left: bool,
}

/// These names are stored.
#[derive(Clone, Copy, strum::AsRefStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Lock {
    /// Keeps a pin or a note from crossing a deletion.
    Labels,
    Sweep,
}

impl Nodes {
    /// Beats until it is dropped, or the client is closed.
    pub(super) fn join(client: Arc<Client>) -> Result<Arc<Self>> {
        const RANDOM_BITS: u64 = (1 << 20) - 1;
        let nodes = Arc::new(Self {
            probe: client.probe(LEASE),
            client,
            id: (now_ns() & !RANDOM_BITS) | fastrand::u64(..=RANDOM_BITS),
            beats: Mutex::default(),
            state: Mutex::new(State {
                slot: fastrand::u64(..SLOTS),
                roles: BTreeSet::new(),
                has_left: false,
                epoch: Epoch::default(),
                committing_since: None,
                living: Vec::new(),
                beat_at: Instant::now(),
                failure: None,
            }),
            labels_lock: Mutex::default(),
            sweep_lock: Mutex::default(),
        });
        nodes.beat()?;

        let weak = Arc::downgrade(&nodes);
        thread::Builder::new()
            .name("store-beat".to_owned())
            .spawn(move || keep_beating(&weak))
            .or_failed()?;
        Ok(nodes)
    }

    /// Hands this node's work to the others now, rather than when its lease ends.
    pub(super) fn leave(&self) {
        self.state.lock().has_left = true;
        // No sweep may take this node for gone while it still commits.
        while self.state.lock().committing_since.is_some() {
            thread::sleep(Duration::from_millis(10));
        }
        // If ClickHouse is away, the lease does the same.
        let _ = self.beat();
    }

    /// Fails while ClickHouse is away. It asks nothing of it.
    pub(super) fn check_reachable(&self) -> Result<()> {
        let state = self.state.lock();
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        if state.beat_at.elapsed() > LEASE {
            return Err(StoreError::Unanswered);
        }
        Ok(())
    }

    /// A condition on the `id` column, for the traces that fall to this node. This is rendezvous
    /// hashing, so when a node comes or goes only its own share moves.
    ///
    /// A node gets a share once it has asked for one, which a mere copier never does.
    pub(super) fn own_share(&self) -> Result<String> {
        self.offer(ANALYSER)?;
        let score = |node: u64| format!("cityHash64(id, toUInt64({node}))");
        let mut conditions = vec!["true".to_owned()];
        for other in self.claimants(ANALYSER) {
            if other != self.id {
                conditions.push(format!("{} >= {}", score(self.id), score(other)));
            }
        }
        Ok(conditions.join(" AND "))
    }

    /// The server's time, or the latest sweep's if that clock has gone back. The next sweep's
    /// number is not below it.
    pub(super) fn now_ns(&self) -> Result<u64> {
        let now_ns = self.client.now_ns()?;
        Ok(now_ns.max(self.state.lock().epoch.sweep))
    }

    pub(super) fn is_oldest(&self) -> bool {
        self.state
            .lock()
            .living
            .first()
            .is_some_and(|oldest| oldest.node == self.id)
    }

    /// Of the living nodes that offer to, the oldest delivers.
    pub(super) fn is_courier(&self, channel: Channel) -> Result<bool> {
        let role = format!("courier of {}", channel.as_ref());
        self.offer(&role)?;
        Ok(self.claimants(&role).first() == Some(&self.id))
    }

    pub(super) fn lock(&self, lock: Lock) -> Result<Held<'_>> {
        let (threads, patience) = match lock {
            Lock::Labels => (&self.labels_lock, Duration::from_secs(60)),
            Lock::Sweep => (&self.sweep_lock, Duration::from_secs(600)),
        };
        let started_at = Instant::now();
        let mut backoff_ms = 20;
        loop {
            let mut held = Held {
                nodes: self,
                lock,
                lapses: 0,
                _threads: threads.lock(),
            };
            self.state.lock().roles.insert(lock.as_ref().to_owned());
            self.beat()?;
            if self.claimants(lock.as_ref()) == [self.id] {
                held.lapses = self.state.lock().epoch.lapses;
                return Ok(held);
            }

            drop(held);
            if started_at.elapsed() > patience {
                return Err(StoreError::Remote(format!(
                    "another node still holds the {} lock",
                    lock.as_ref()
                )));
            }
            // At random, or two nodes could go on withdrawing for each other.
            thread::sleep(Duration::from_millis(fastrand::u64(..backoff_ms)));
            backoff_ms = (backoff_ms * 2).min(MAX_BACKOFF_MS);
        }
    }

    /// The current epoch. If it is the same later, no sweep that began in between has erased anything.
    pub(super) fn epoch(&self) -> Result<Epoch> {
        self.renew()?;
        Ok(self.state.lock().epoch)
    }

    /// A sweep that begins meanwhile waits until the result is dropped.
    pub(super) fn begin_commit(&self) -> Result<Committing<'_>> {
        self.renew()?;
        let mut state = self.state.lock();
        if state.has_left {
            return Err(StoreError::Closed);
        }
        state.committing_since = Some(state.epoch.sweep);
        Ok(Committing {
            nodes: self,
            slot: state.slot,
            epoch: state.epoch,
        })
    }

    /// Returns the sweep's number, once every commit that may know nothing of it has ended. Later
    /// commits number their blocks above it.
    pub(super) fn begin_sweep(&self) -> Result<u64> {
        // No later number is below a sweep's, so one node's wrong clock must not decide it.
        let now_ns = self.client.now_ns()?;
        let sweep = {
            let epoch = &mut self.state.lock().epoch;
            epoch.sweep = now_ns.max(epoch.sweep + 1);
            epoch.sweep
        };
        let started_at = Instant::now();
        while started_at.elapsed() < MAX_WAIT_FOR_COMMITS {
            self.beat()?;
            if self
                .state
                .lock()
                .living
                .iter()
                .all(|node| node.heeded_sweep >= sweep)
            {
                return Ok(sweep);
            }
            thread::sleep(BEAT_INTERVAL / 4);
        }
        Err(StoreError::Remote(
            "another node's commit does not end".to_owned(),
        ))
    }

    /// Claims a role for good, and makes sure that the others' claims are known.
    fn offer(&self, role: &str) -> Result<()> {
        let is_new = self.state.lock().roles.insert(role.to_owned());
        if is_new { self.beat() } else { self.renew() }
    }

    /// Oldest first.
    fn claimants(&self, role: &str) -> Vec<u64> {
        let state = self.state.lock();
        let claiming = state
            .living
            .iter()
            .filter(|node| node.roles.iter().any(|claimed| claimed == role));
        claiming.map(|node| node.node).collect()
    }

    /// Fails if this node may have been taken for dead since `lapses` was read from its epoch.
    fn check_no_lapse_since(&self, lapses: u64) -> Result<()> {
        if self.epoch()?.lapses != lapses {
            return Err(StoreError::Remote(
                "this node was out of touch for too long to go on".to_owned(),
            ));
        }
        Ok(())
    }

    fn renew(&self) -> Result<()> {
        if self.state.lock().beat_at.elapsed() < TRUSTED {
            return Ok(());
        }
        self.beat()
    }

    /// Fails at once while the server hangs, so that callers do not queue for a time limit each.
    fn beat(&self) -> Result<()> {
        self.client.check_not_hanging()?;
        let mut beats = self.beats.lock();
        // The beat that held the lock may have just found that out.
        self.client.check_not_hanging()?;
        self.beat_and_note_failure(&mut beats)
    }

    fn beat_and_note_failure(&self, beats: &mut u64) -> Result<()> {
        let result = self.beat_until_slot_is_own(beats);
        self.state.lock().failure = result.clone().err();
        self.client
            .set_hanging(matches!(result, Err(StoreError::Unanswered)));
        result
    }

    fn beat_until_slot_is_own(&self, beats: &mut u64) -> Result<()> {
        loop {
            let started_at = Instant::now();
            *beats += 1;
            let own = self.own_beat(*beats);
            let slot = own.slot;
            self.probe.insert("nodes", &[own])?;
            let rows: Vec<(Beat, bool)> = self.probe.statement().select(&format!(
                "SELECT node, beat, slot, roles, latest_sweep, heeded_sweep, has_left,
                        toBool(at > now64(3) - INTERVAL {} SECOND)
                 FROM nodes FINAL ORDER BY node",
                LEASE.as_secs()
            ))?;

            let mut state = self.state.lock();
            state.living.clear();
            for (beat, is_recent) in rows {
                state.epoch.sweep = state.epoch.sweep.max(beat.latest_sweep);
                if is_recent && !beat.has_left {
                    state.living.push(beat);
                }
            }
            if state
                .living
                .iter()
                .any(|other| other.slot == slot && other.node != self.id)
            {
                state.slot = fastrand::u64(..SLOTS);
                continue;
            }
            if state.beat_at.elapsed() >= LEASE {
                state.epoch.lapses += 1;
            }
            state.beat_at = started_at;
            return Ok(());
        }
    }

    fn own_beat(&self, beat: u64) -> Beat {
        let state = self.state.lock();
        Beat {
            node: self.id,
            beat,
            slot: state.slot,
            roles: state.roles.iter().cloned().collect(),
            latest_sweep: state.epoch.sweep,
            heeded_sweep: state.committing_since.unwrap_or(state.epoch.sweep),
            has_left: state.has_left && state.committing_since.is_none(),
        }
    }
}

fn keep_beating(nodes: &Weak<Nodes>) {
    let mut is_away = false;
    loop {
        thread::sleep(BEAT_INTERVAL);
        let Some(nodes) = nodes.upgrade() else {
            return;
        };
        let result = nodes.beat_and_note_failure(&mut nodes.beats.lock());
        match &result {
            Err(StoreError::Closed) => return,
            Err(error) if !is_away => {
                tracing::warn!(%error, "records are refused until ClickHouse is back")
            }
            Ok(()) if is_away => tracing::info!("ClickHouse is back"),
            _ => {}
        }
        is_away = result.is_err();
    }
}

/// A lock, until it is dropped.
pub(super) struct Held<'a> {
    nodes: &'a Nodes,
    lock: Lock,
    lapses: u64,
    _threads: MutexGuard<'a, ()>,
}

impl Held<'_> {
    /// Fails if another node may have taken the lock meanwhile.
    pub(super) fn check(&self) -> Result<()> {
        self.nodes.check_no_lapse_since(self.lapses)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.nodes.state.lock().roles.remove(self.lock.as_ref());
        // If this fails, the next beat tells the others.
        let _ = self.nodes.beat();
    }
}

pub(super) struct Committing<'a> {
    nodes: &'a Nodes,
    pub(super) slot: u64,
    pub(super) epoch: Epoch,
}

impl Committing<'_> {
    /// Fails if a sweep may have gone ahead without waiting for this commit.
    pub(super) fn check(&self) -> Result<()> {
        self.nodes.check_no_lapse_since(self.epoch.lapses)
    }
}

impl Drop for Committing<'_> {
    fn drop(&mut self) {
        self.nodes.state.lock().committing_since = None;
    }
}

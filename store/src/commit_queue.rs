//! Group commit: one thread stores all the appends that are waiting, in one commit.
//!
//! Whatever arrives during one commit goes into the next.

use std::sync::mpsc;
use std::thread;

use backtrail_domain::Trace;

use crate::codec::{KnownCuts, PreparedTrace};
use crate::error::{OrFailed, Result, StoreError};

/// Dropping it ends the thread.
pub(crate) struct CommitQueue {
    sender: mpsc::Sender<Append>,
    known_cuts: KnownCuts,
}

struct Append {
    traces: Vec<PreparedTrace>,
    reply_to: mpsc::SyncSender<Reply>,
}

struct Reply {
    new_records: Result<usize>,
    /// Handed back, so that the caller's thread spends the time to free them.
    _traces: Vec<PreparedTrace>,
}

/// The appends that share a commit.
pub(crate) struct Group<'a> {
    appends: Vec<Append>,
    queue: &'a mpsc::Receiver<Append>,
}

impl Group<'_> {
    /// Takes in all that is waiting. Call it after any wait, so that it includes late arrivals.
    pub(crate) fn gather(&mut self) -> Vec<&[PreparedTrace]> {
        self.appends.extend(self.queue.try_iter());
        self.appends
            .iter()
            .map(|append| &append.traces[..])
            .collect()
    }
}

impl CommitQueue {
    /// `commit` stores a group, and returns how many new records each of its appends had.
    pub(crate) fn start(
        commit: impl FnMut(&mut Group) -> Result<Vec<usize>> + Send + 'static,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new()
            .name("store-writer".to_owned())
            .spawn(move || commit_in_groups(commit, &receiver))
            .or_failed()?;
        Ok(Self {
            sender,
            known_cuts: KnownCuts::default(),
        })
    }

    /// Waits for the commit, and returns how many of the records were new.
    pub(crate) fn append(&self, traces: Vec<Trace>) -> Result<usize> {
        let traces: Vec<_> = traces
            .into_iter()
            .filter(|trace| !trace.spans.is_empty() || !trace.logs.is_empty())
            .map(|trace| PreparedTrace::new(&trace, &self.known_cuts))
            .collect();
        if traces.is_empty() {
            return Ok(0);
        }

        let (reply_to, replies) = mpsc::sync_channel(1);
        let append = Append { traces, reply_to };
        self.sender.send(append).map_err(|_| StoreError::Closed)?;
        let reply = replies.recv().map_err(|_| StoreError::Closed)?;
        reply.new_records
    }
}

fn commit_in_groups(
    mut commit: impl FnMut(&mut Group) -> Result<Vec<usize>>,
    queue: &mpsc::Receiver<Append>,
) {
    while let Ok(first) = queue.recv() {
        let mut group = Group {
            appends: vec![first],
            queue,
        };
        let result = commit(&mut group);
        send_replies(group.appends, &result);
    }
}

fn send_replies(group: Vec<Append>, result: &Result<Vec<usize>>) {
    for (index, append) in group.into_iter().enumerate() {
        let new_records = match result {
            Ok(counts) => Ok(counts[index]),
            Err(error) => Err(error.clone()),
        };
        // Sending fails only if the caller has gone.
        let _ = append.reply_to.send(Reply {
            new_records,
            _traces: append.traces,
        });
    }
}

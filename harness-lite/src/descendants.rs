//! Finds the processes of a command, also those that have left its process group.
//!
//! `timeout`, `setsid` and shells with job control all start groups of their own. What runs there
//! could take effect after a lookup has said that nothing happened.

use std::path::Path;

pub(crate) use self::system::{any_has, kill};
use crate::digest::digest;

/// The value of a variable that a command's processes inherit, and that no other process has.
pub(crate) struct Marker(String);

impl Marker {
    pub(crate) const VARIABLE: &str = "BACKTRAIL_COMMAND_ID";

    /// The same in every process that drives the run, so a command is found after a crash too.
    ///
    /// The idempotency key would not do, since a job has the same keys in another data folder.
    pub(crate) fn of_call(lock_file: &Path) -> Self {
        let resolved = lock_file.canonicalize();
        let path = resolved.as_deref().unwrap_or(lock_file);
        Self(digest(&[&path.to_string_lossy()]))
    }

    pub(crate) fn random() -> Self {
        Self(format!("{:032x}", fastrand::u128(..)))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::collections::HashSet;
    use std::ffi::OsStr;

    use procfs::process::{Process, all_processes};
    use rustix::process::{Pid, Signal, kill_process};

    use super::Marker;

    /// A process that we may not stop could start new ones for ever.
    const MAX_SEARCHES: usize = 100;

    /// Whether a process with this marker is alive.
    pub(crate) fn any_has(marker: &Marker) -> bool {
        processes().any(|process| has(&process, marker))
    }

    /// Kills the processes that are in the group or have the marker, and all below them.
    pub(crate) fn kill(group: u32, marker: &Marker) {
        // All are stopped first. A killed process's children could no longer be traced to it, and a
        // running one could start more.
        let mut stopped = HashSet::new();
        for _ in 0..MAX_SEARCHES {
            let known = stopped.len();
            for process in processes() {
                let Ok(stat) = process.stat() else {
                    continue;
                };
                let belongs = stat.pgrp as u32 == group
                    || stopped.contains(&stat.ppid)
                    || has(&process, marker);
                if belongs && stopped.insert(stat.pid) {
                    send(stat.pid, Signal::STOP);
                }
            }
            if stopped.len() == known {
                break;
            }
        }
        for pid in stopped {
            send(pid, Signal::KILL);
        }
    }

    fn processes() -> impl Iterator<Item = Process> {
        all_processes().into_iter().flatten().flatten()
    }

    /// A process that has ended has no environment, even before its parent has waited for it.
    fn has(process: &Process, marker: &Marker) -> bool {
        let variables = process.environ().unwrap_or_default();
        let value = variables.get(OsStr::new(Marker::VARIABLE));
        value.is_some_and(|value| value == marker.as_str())
    }

    /// Errors are ignored, since the process may have ended already.
    fn send(pid: i32, signal: Signal) {
        if let Some(pid) = Pid::from_raw(pid) {
            let _ = kill_process(pid, signal);
        }
    }
}

/// With no `/proc`, a command is known only by its process group and its lock.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::Marker;

    pub(crate) fn any_has(_: &Marker) -> bool {
        false
    }

    pub(crate) fn kill(_group: u32, _: &Marker) {}
}

//! A run's own folder, beside its journal: long tool outputs, and the locks of running commands.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::descendants::{self, Marker};
use crate::disk::{lock_within, open_private};
use crate::error::{Result, WithPath};

const PROCESS_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The folder is made when its first file is. Files are named after the key of their call.
pub(crate) struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// Saves an output that is too long for the model to see whole.
    pub(crate) fn save_output(&self, key: &str, output: &str) -> Result<()> {
        let path = self.file(key, "txt");
        open_private(&path).with_path(&path)?;
        fs::write(&path, output).with_path(&path)
    }

    /// Makes the file that the call's command will keep locked while any of its processes lives.
    pub(crate) fn create_lock_file(&self, key: &str) -> Result<PathBuf> {
        let path = self.lock_file(key);
        open_private(&path).with_path(&path)?;
        Ok(path)
    }

    pub(crate) fn is_command_running(&self, key: &str) -> bool {
        let path = self.lock_file(key);
        let is_locked = File::open(&path).is_ok_and(|file| file.try_lock().is_err());
        is_locked || descendants::any_has(&Marker::of_call(&path))
    }

    /// Waits for the call's command to end. Returns `false` if it still runs after `timeout`.
    pub(crate) fn command_ends_within(&self, key: &str, timeout: Duration) -> Result<bool> {
        let path = self.lock_file(key);
        let file = open_private(&path).with_path(&path)?;
        let started_at = Instant::now();
        if !lock_within(&file, timeout).with_path(&path)? {
            return Ok(false);
        }

        // The lock is on the standard input, which a process later in a pipeline does not inherit.
        let marker = Marker::of_call(&path);
        while descendants::any_has(&marker) {
            if started_at.elapsed() >= timeout {
                return Ok(false);
            }
            std::thread::sleep(PROCESS_POLL_INTERVAL);
        }
        Ok(true)
    }

    pub(crate) fn remove_if_empty(&self) {
        let _ = fs::remove_dir(&self.path);
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }

    fn lock_file(&self, key: &str) -> PathBuf {
        self.file(key, "running")
    }

    fn file(&self, key: &str, extension: &str) -> PathBuf {
        let stem = key.replace('/', "-");
        self.path.join(format!("{stem}.{extension}"))
    }
}

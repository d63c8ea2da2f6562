//! Exports many runs as Parquet files.

use std::path::Path;
use std::sync::Arc;

use backtrail_store::DuckStore;

use crate::analysed_store::{AnalysedStore, Options};
use crate::error::Result;
use crate::files::require_empty;
use crate::query::RunFilter;
use crate::service::Service;
use crate::workspace::Workspace;

impl Workspace {
    /// Writes the runs that pass the filter into a new folder, and counts them.
    pub fn export_parquet(&self, filter: &RunFilter, folder: &Path) -> Result<usize> {
        require_empty(folder, "name a new folder, so that no run is in it twice")?;
        let scope = filter.to_query()?;

        let connection = self.connect()?;
        if let Some(service) = connection.local_service() {
            return service.write_parquet(scope, folder);
        }

        // A server never writes to a path from a request, so we ask it for a copy of its store.
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("copy.duckdb");
        connection.copy_store(Some(filter), &copy)?;

        let options = Options {
            settings: self.config.analysis.clone(),
            ..Options::default()
        };
        let runs = AnalysedStore::new(Arc::new(DuckStore::open(&copy)?), options)?;
        Service::new(runs, self.journals(), self.config.sql).write_parquet(scope, folder)
    }
}

//! The user's own SQL and Parquet files, over the store's tables.

use std::path::Path;

use backtrail_analysis::{RunReader, Settings};
use backtrail_domain::RunQuery;
use backtrail_store::{Answer, Tables};

use crate::describe;
use crate::error::{Error, Result};
use crate::service::Service;

const MAX_CSV_ROWS: usize = 200_000;

impl Service {
    /// Runs one SELECT over tables that hold the runs in `scope`.
    pub fn sql(&self, sql: &str, scope: RunQuery) -> Result<Answer> {
        let _heavy_work = self.begin_heavy_work()?;
        Ok(self.tables(&scope)?.query(sql, self.sql_limits)?)
    }

    /// The same as CSV, with many more rows. It is refused rather than cut short.
    pub fn sql_as_csv(&self, sql: &str, scope: &RunQuery) -> Result<String> {
        let _heavy_work = self.begin_heavy_work()?;
        let mut limits = self.sql_limits;
        limits.rows = MAX_CSV_ROWS.max(limits.rows);

        let answer = self.tables(scope)?.query(sql, limits)?;
        if answer.truncated {
            let hint = "narrow the query, or use `backtrail export --parquet`";
            return Err(Error::invalid("the result is too large to download", hint));
        }
        Ok(describe::csv(&answer))
    }

    /// Writes the same tables as Parquet files, and counts the runs.
    pub(crate) fn write_parquet(&self, scope: RunQuery, folder: &Path) -> Result<usize> {
        let tables = self.tables(&scope)?;
        tables.write_parquet(folder)?;
        Ok(tables.run_count())
    }

    fn tables(&self, scope: &RunQuery) -> Result<Tables> {
        let settings = Settings::clone(&self.runs.settings().get());
        let find_steps = move |trace| RunReader::new(trace).steps(&settings);
        Ok(Tables::new(self.runs.settled_to_keep(), scope, find_steps)?)
    }
}

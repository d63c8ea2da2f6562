//! Finding one's way among many runs: counts, the names that filters take, conversations, snippets.

use std::collections::HashMap;
use std::ops::Range;

use backtrail_domain::{Facet, Group, GroupOrder, Page, RunQuery, Stats, Summary, Tally, TraceId};
use backtrail_store::{Snippet, Snippets};

use crate::error::Result;
use crate::service::Service;

/// A page of results decodes runs of at most this many spans in all to find its snippets.
const MAX_SPANS_READ_FOR_SNIPPETS: usize = 5000;

pub struct Conversation {
    pub id: String,
    pub tally: Tally,
    pub first_run: Summary,
    pub latest_run: Summary,
}

impl Service {
    /// A page of runs and the store's totals. Reading them together waits for analysis only once.
    pub fn list_with_stats(&self, query: &RunQuery) -> Result<(Page, Stats)> {
        let store = self.runs.settled();
        Ok((store.runs(query)?, store.stats()?))
    }

    /// To go beside a list that was just read. It does not wait for analysis again, which under
    /// ingest takes longer than the counting.
    pub fn count(&self, query: &RunQuery) -> Result<u64> {
        Ok(self.runs.store().count(query)?)
    }

    pub fn groups(
        &self,
        query: &RunQuery,
        facet: Facet,
        order: GroupOrder,
        window: Range<usize>,
    ) -> Result<Vec<Group>> {
        Ok(self.runs.settled().groups(query, facet, order, window)?)
    }

    /// The most recently active first. Replays and forks were never part of one.
    pub fn conversations(
        &self,
        scope: &RunQuery,
        window: Range<usize>,
    ) -> Result<Vec<Conversation>> {
        let groups = self.groups(
            &scope.clone().originals(),
            Facet::Conversation,
            GroupOrder::Latest,
            window,
        )?;
        let runs = self.summaries(
            groups
                .iter()
                .flat_map(|group| [group.first_run, group.latest_run]),
        )?;

        let conversations = groups.into_iter().filter_map(|group| {
            Some(Conversation {
                first_run: runs.get(&group.first_run)?.clone(),
                latest_run: runs.get(&group.latest_run)?.clone(),
                id: group.name,
                tally: group.tally,
            })
        });
        Ok(conversations.collect())
    }

    /// Without those that have been deleted.
    pub(crate) fn summaries(
        &self,
        ids: impl Iterator<Item = TraceId>,
    ) -> Result<HashMap<TraceId, Summary>> {
        let ids: Vec<_> = ids.collect();
        let mut query = RunQuery::newest(ids.len());
        query.all_traces = true;
        query.ids = Some(ids);
        let runs = self.runs.store().runs(&query)?.runs;
        Ok(runs.into_iter().map(|run| (run.trace_id, run)).collect())
    }

    /// Where each run has the text. A very large run gets one only if its summary has the text.
    pub fn snippets(&self, runs: &[Summary], text: &str) -> Result<Vec<Option<Snippet>>> {
        let finder = Snippets::of(text)?;
        let mut spans_left = MAX_SPANS_READ_FOR_SNIPPETS;
        let mut snippets = Vec::with_capacity(runs.len());
        for run in runs {
            let mut texts = [&run.task, &run.error, &run.final_answer]
                .into_iter()
                .flatten();
            let mut snippet = texts.find_map(|text| finder.in_text(text));
            if snippet.is_none() && run.span_count <= spans_left {
                spans_left -= run.span_count;
                let trace = self.runs.store().trace(run.trace_id)?;
                snippet = trace.and_then(|trace| finder.in_trace(&trace));
            }
            snippets.push(snippet);
        }
        Ok(snippets)
    }
}

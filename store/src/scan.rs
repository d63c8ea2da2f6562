//! Finds the runs whose content passes a filter.
//!
//! The blocks' filters rule most blocks out. The rest are read, each distinct piece once, and the
//! directories then say which traces use the pieces that matched. A trace is decoded only if that
//! leaves a doubt.

use backtrail_domain::{RunQuery, TraceId};
use foldhash::{HashMap, HashSet};

use crate::blocks::{Block, Entry, PieceAddress, blocks_of};
use crate::catalogue::{Catalogue, Sieved};
use crate::codec::token_bytes;
use crate::contract::{ListedRun, Tail, groups_by_weight};
use crate::error::Result;
use crate::search::{ContentFilter, Evidence, Needle};

/// Reading this many blocks costs about as much as decoding a page of runs does.
const MANY_BLOCKS: usize = 256;
/// Up to this many keys are named in a statement. With more, runs are listed and then picked out.
const MAX_NAMED_KEYS: usize = 2000;
const RUNS_PER_LISTING: usize = 8192;
const MAX_RUNS_TRIED_FIRST: usize = 512;

/// The keys of the traces that may pass.
type Candidates = HashMap<u64, Evidence>;

/// The first runs that pass, in the query's order: at least `wanted`, if there are that many.
pub(crate) fn search(
    catalogue: &dyn Catalogue,
    query: &RunQuery,
    filter: &ContentFilter,
    wanted: usize,
) -> Result<Vec<ListedRun>> {
    let search = Search {
        catalogue,
        query,
        filter,
        wanted,
    };

    let mut sieved = Vec::new();
    for needle in filter.needles() {
        sieved.push(catalogue.sieve(needle)?);
    }
    if sieved.iter().any(is_common)
        && let Some(runs) = search.try_first_runs()?
    {
        return Ok(runs);
    }

    let mut candidates: Option<Candidates> = None;
    for (needle, sieved) in filter.needles().iter().zip(&sieved) {
        let found = traces_with(catalogue, needle, &sieved.blocks)?;
        candidates = Some(match candidates {
            Some(earlier) => in_both(earlier, &found),
            None => found,
        });
    }
    search.first_passing(&candidates.unwrap_or_default())
}

struct Search<'a> {
    catalogue: &'a dyn Catalogue,
    query: &'a RunQuery,
    filter: &'a ContentFilter<'a>,
    wanted: usize,
}

impl Search<'_> {
    /// Something common fills a page from the first runs, however large the store. `None` if not.
    fn try_first_runs(&self) -> Result<Option<Vec<ListedRun>>> {
        let limit = self.wanted.saturating_mul(3).min(MAX_RUNS_TRIED_FIRST);
        let runs = self.catalogue.list(self.query, self.query.after, limit)?;
        let unproven = runs.iter().map(|run| (run.key, Evidence::Hint)).collect();

        let mut passing = Vec::new();
        self.add_passing(&runs, &unproven, &mut passing)?;
        let is_answer = passing.len() >= self.wanted || runs.len() < limit;
        Ok(is_answer.then_some(passing))
    }

    fn first_passing(&self, candidates: &Candidates) -> Result<Vec<ListedRun>> {
        let mut passing = Vec::new();
        if candidates.len() <= MAX_NAMED_KEYS {
            let keys: Vec<_> = candidates.keys().copied().collect();
            let runs = self.catalogue.list_among(self.query, &keys)?;
            self.add_passing(&runs, candidates, &mut passing)?;
            return Ok(passing);
        }

        let mut after = self.query.after;
        loop {
            let mut runs = self.catalogue.list(self.query, after, RUNS_PER_LISTING)?;
            let is_last = runs.len() < RUNS_PER_LISTING;
            after = runs.last().map(|run| run.cursor);

            runs.retain(|run| candidates.contains_key(&run.key));
            self.add_passing(&runs, candidates, &mut passing)?;
            if is_last || passing.len() >= self.wanted {
                return Ok(passing);
            }
        }
    }

    /// Adds those of the candidates that pass, until there are enough.
    fn add_passing(
        &self,
        runs: &[ListedRun],
        candidates: &Candidates,
        passing: &mut Vec<ListedRun>,
    ) -> Result<()> {
        for group in groups_by_weight(runs) {
            if passing.len() >= self.wanted {
                break;
            }
            let unproven = group
                .iter()
                .filter(|run| candidates[&run.key] == Evidence::Hint);
            let mut tails: Vec<_> = unproven.map(|run| Tail::new(run.id)).collect();
            let traces = self.catalogue.records(&mut Vec::from_iter(&mut tails))?;

            let failing = traces.iter().filter(|trace| !self.filter.passes(trace));
            let failing: HashSet<_> = failing.map(|trace| trace.id).collect();
            passing.extend(group.iter().filter(|run| !failing.contains(&run.id)));
        }
        Ok(())
    }
}

fn is_common(sieved: &Sieved) -> bool {
    sieved.blocks.len() > MANY_BLOCKS && sieved.blocks.len() > sieved.ruled_out
}

fn traces_with(catalogue: &dyn Catalogue, needle: &Needle, blocks: &[u64]) -> Result<Candidates> {
    let mut found = Found::default();
    let mut pieces: HashSet<PieceAddress> = HashSet::default();
    catalogue.for_each_block(blocks, &mut |block| {
        match block {
            Block::Records(records) => {
                // A token also holds a key and numbers, so a match in it proves nothing.
                let matching = records
                    .chunks()
                    .filter(|(_, chunk)| needle.is_in(token_bytes(chunk)));
                for (entry, _) in matching {
                    found.add(entry, Evidence::Hint);
                }
            }
            Block::Text(text) => {
                let block = text.number;
                let matching = text
                    .searchable()
                    .filter(|(_, piece)| needle.is_in(piece.as_bytes()));
                pieces.extend(matching.map(|(index, _)| PieceAddress { block, index }));
            }
        }
        Ok(())
    })?;

    if !pieces.is_empty() {
        catalogue.for_each_directory_needing(&blocks_of(&pieces), &mut |directory| {
            for entry in &directory.entries {
                if entry.pieces.iter().any(|address| pieces.contains(address)) {
                    found.add(entry, needle.evidence_of_piece());
                }
            }
        })?;
    }
    found.into_candidates(catalogue)
}

/// The chunks that have a needle, by the key that they are stored under.
#[derive(Default)]
struct Found {
    ids: HashMap<u64, TraceId>,
    evidence: HashMap<u64, Evidence>,
}

impl Found {
    fn add(&mut self, entry: &Entry, evidence: Evidence) {
        self.ids.insert(entry.key, entry.id);
        self.evidence.insert(entry.key, evidence);
    }

    fn into_candidates(self, catalogue: &dyn Catalogue) -> Result<Candidates> {
        let mut candidates = Candidates::default();
        for (chunk_key, run_key) in catalogue.run_keys(&self.ids)? {
            let best = candidates.entry(run_key).or_insert(Evidence::Hint);
            *best = self.evidence[&chunk_key].max(*best);
        }
        Ok(candidates)
    }
}

fn in_both(mut candidates: Candidates, others: &Candidates) -> Candidates {
    candidates.retain(|key, _| others.contains_key(key));
    for (key, evidence) in &mut candidates {
        *evidence = (*evidence).min(others[key]);
    }
    candidates
}

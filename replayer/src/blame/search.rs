//! A binary search that allows for wrong answers.
//!
//! It supposes that forks end well at one rate up to some checkpoint, and at a lower rate after it.
//! Neither the place nor the rates are known, so it keeps a probability for each combination, and
//! forks wherever the outcome would tell most about the place.

/// The chances of ending well before the fault and after it, and how likely each pair is at first.
const RATES_BEFORE: [(f64, f64); 4] = [(0.35, 0.1), (0.6, 0.3), (0.8, 0.3), (0.96, 0.3)];
const RATES_AFTER: [(f64, f64); 3] = [(0.005, 0.6), (0.1, 0.3), (0.25, 0.1)];
/// A smaller fall than this does not make a step stand out.
const MIN_FALL: f64 = 0.2;
/// How likely it is at first that no checkpoint can be saved, as when a tool or the code is at fault.
const PRIOR_OF_NONE: f64 = 0.15;

const SURE_ENOUGH_TO_STOP: f64 = 0.99;
const SURE_ENOUGH_TO_NAME: f64 = 0.7;
/// One good ending may be luck, and is too little to accuse a step with.
const MIN_WELL_TO_NAME: usize = 2;

pub struct Search {
    counts: Vec<Count>,
    hypotheses: Vec<Hypothesis>,
}

/// The forks made at one checkpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub samples: usize,
    pub well: usize,
}

struct Hypothesis {
    /// How many checkpoints, from the first, can be saved.
    savable: usize,
    rate_before: f64,
    rate_after: f64,
    probability: f64,
}

#[derive(Debug, PartialEq)]
pub enum Conclusion {
    /// Forks end well up to this checkpoint, by its index, and seldom after it.
    LastSavable {
        checkpoint: usize,
        probability: f64,
    },
    NoneSavable {
        probability: f64,
    },
    Unclear,
}

impl Hypothesis {
    fn rate_at(&self, checkpoint: usize) -> f64 {
        if checkpoint < self.savable {
            self.rate_before
        } else {
            self.rate_after
        }
    }
}

impl Search {
    /// There is at least one checkpoint.
    pub fn new(checkpoints: usize) -> Self {
        let mut hypotheses = Vec::new();
        for savable in 0..=checkpoints {
            let of_place = match savable {
                0 => PRIOR_OF_NONE,
                _ => (1.0 - PRIOR_OF_NONE) / checkpoints as f64,
            };
            for (rate_before, of_before) in RATES_BEFORE {
                for (rate_after, of_after) in RATES_AFTER {
                    if rate_before - rate_after >= MIN_FALL {
                        let probability = of_place * of_before * of_after;
                        hypotheses.push(Hypothesis {
                            savable,
                            rate_before,
                            rate_after,
                            probability,
                        });
                    }
                }
            }
        }

        let mut search = Self {
            counts: vec![Count::default(); checkpoints],
            hypotheses,
        };
        search.normalise();
        search
    }

    pub fn counts(&self) -> &[Count] {
        &self.counts
    }

    /// The checkpoint to fork at next, or `None` once more forks would change nothing.
    pub fn next_checkpoint(&self) -> Option<usize> {
        let (_, probability) = self.likeliest_place();
        if probability >= SURE_ENOUGH_TO_STOP && self.conclusion() != Conclusion::Unclear {
            return None;
        }
        let gains = self.information_gains();
        (0..gains.len()).max_by(|a, b| gains[*a].total_cmp(&gains[*b]))
    }

    pub fn add(&mut self, checkpoint: usize, has_ended_well: bool) {
        self.counts[checkpoint].samples += 1;
        self.counts[checkpoint].well += usize::from(has_ended_well);

        for hypothesis in &mut self.hypotheses {
            let rate = hypothesis.rate_at(checkpoint);
            hypothesis.probability *= if has_ended_well { rate } else { 1.0 - rate };
        }
        self.normalise();
    }

    pub fn conclusion(&self) -> Conclusion {
        let (savable, probability) = self.likeliest_place();
        let well: usize = self.counts[..savable].iter().map(|count| count.well).sum();
        match savable.checked_sub(1) {
            _ if probability < SURE_ENOUGH_TO_NAME => Conclusion::Unclear,
            None => Conclusion::NoneSavable { probability },
            Some(_) if well < MIN_WELL_TO_NAME => Conclusion::Unclear,
            Some(checkpoint) => Conclusion::LastSavable {
                checkpoint,
                probability,
            },
        }
    }

    fn normalise(&mut self) {
        let total: f64 = self
            .hypotheses
            .iter()
            .map(|hypothesis| hypothesis.probability)
            .sum();
        for hypothesis in &mut self.hypotheses {
            hypothesis.probability /= total;
        }
    }

    /// For each number of savable checkpoints, whatever the rates.
    fn places(&self) -> Vec<Place> {
        let mut places = vec![Place::default(); self.counts.len() + 1];
        for hypothesis in &self.hypotheses {
            let place = &mut places[hypothesis.savable];
            place.probability += hypothesis.probability;
            place.well_before += hypothesis.probability * hypothesis.rate_before;
            place.well_after += hypothesis.probability * hypothesis.rate_after;
        }
        places
    }

    fn likeliest_place(&self) -> (usize, f64) {
        let probabilities = self.places().into_iter().map(|place| place.probability);
        probabilities
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or_default()
    }

    /// For each checkpoint, the bits that a fork there is expected to tell about the place: how
    /// unsure its outcome is, less how unsure it would still be if the place were known.
    fn information_gains(&self) -> Vec<f64> {
        let places = self.places();
        let mut chance: f64 = places.iter().map(|place| place.well_before).sum();
        let mut noise: f64 = places
            .iter()
            .map(|place| place.noise(place.well_before))
            .sum();

        // Each further checkpoint lies after one more place.
        let mut gains = Vec::with_capacity(self.counts.len());
        for place in &places[..self.counts.len()] {
            chance += place.well_after - place.well_before;
            noise += place.noise(place.well_after) - place.noise(place.well_before);
            gains.push(entropy(chance) - noise);
        }
        gains
    }
}

/// The probability of a place, and that of it together with a good ending on either side of it.
#[derive(Clone, Copy, Default)]
struct Place {
    probability: f64,
    well_before: f64,
    well_after: f64,
}

impl Place {
    fn noise(self, well: f64) -> f64 {
        if self.probability <= 0.0 {
            return 0.0;
        }
        self.probability * entropy(well / self.probability)
    }
}

/// In bits, of an event with this chance.
fn entropy(chance: f64) -> f64 {
    let chance = chance.clamp(f64::EPSILON, 1.0 - f64::EPSILON);
    -chance * chance.log2() - (1.0 - chance) * (1.0 - chance).log2()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHECKPOINTS: usize = 30;
    const MAX_FORKS: usize = 40;
    const TRIALS: u64 = 200;

    fn search(seed: u64, rate_at: impl Fn(usize) -> f64) -> Conclusion {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut search = Search::new(CHECKPOINTS);
        for _ in 0..MAX_FORKS {
            let Some(checkpoint) = search.next_checkpoint() else {
                break;
            };
            search.add(checkpoint, random.f64() < rate_at(checkpoint));
        }
        search.conclusion()
    }

    fn named(conclusion: &Conclusion) -> Option<usize> {
        match conclusion {
            Conclusion::LastSavable { checkpoint, .. } => Some(*checkpoint),
            _ => None,
        }
    }

    #[test]
    fn a_planted_fault_is_found_nine_times_in_ten() {
        for (before, after) in [(1.0, 0.0), (0.9, 0.1), (0.8, 0.1), (0.6, 0.0)] {
            let is_found = |seed: &u64| {
                let fault = *seed as usize % CHECKPOINTS;
                let conclusion = search(
                    *seed,
                    |checkpoint| if checkpoint <= fault { before } else { after },
                );
                named(&conclusion) == Some(fault)
            };
            let found = (0..TRIALS).filter(is_found).count();
            assert!(found >= 180, "{found} of {TRIALS} at {before} and {after}");
        }
    }

    #[test]
    fn no_step_is_named_when_no_fork_ends_well() {
        assert!(matches!(search(0, |_| 0.0), Conclusion::NoneSavable { .. }));
    }

    #[test]
    fn luck_seldom_gets_a_step_named() {
        let accusations = (0..TRIALS)
            .filter(|seed| named(&search(*seed, |_| 0.1)).is_some())
            .count();
        assert!(accusations <= 20, "{accusations} of {TRIALS}");
    }
}

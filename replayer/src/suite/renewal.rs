//! Makes a trial's new run into the recording that replaces a test's old one.
//!
//! Two runs of one program differ in every id and time. A reviewer should see only what the agent
//! now does differently, so the new run takes over the old one's ids, times and other accidents.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::{Arc, LazyLock};

use backtrail_analysis::{Recording, Settings, equivalent};
use backtrail_domain::{Attributes, LogRecord, Origin, Span, SpanId, Trace, Value, names};
use regex::Regex;

/// The attributes that tie a replay's spans to the recorded run.
const REPLAY_MARKS: [&str; 4] = [
    names::VERDICT,
    names::LINK,
    names::REPLAYED,
    names::REPLAYED_CALLS,
];
const PLACEHOLDER_START: &str = "[REDACTED:";

/// What each run of a program makes up anew: placeholders, ids and times.
static ACCIDENT: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\[REDACTED:[\w-]+:[0-9a-f]+\]",
        r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?",
        r"\d{10}\.\d+",
        r"(?:0x)?[0-9a-f]{10,}",
    ];
    Regex::new(&forms.join("|")).expect("a valid pattern")
});

/// The keys of attributes about the machine, the network or the time taken.
static CIRCUMSTANCE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"^(?:server|network|url|thread|process|code)\.",
        r"(?i)(?:duration|latency|time_?to_?first\w*|_ms|msTo\w+|PerSecond|api_base|base_url|stacktrace)$",
    ];
    Regex::new(&forms.join("|")).expect("a valid pattern")
});

/// A replay's run as one in its own right.
pub fn standalone(mut trace: Trace) -> Trace {
    for span in &mut trace.spans {
        let attributes = &mut span.attributes.0;
        attributes.retain(|(key, _)| !REPLAY_MARKS.contains(&key.as_str()));
    }
    trace
}

/// By time, whatever order the records were exported in.
pub fn in_order(mut trace: Trace) -> Trace {
    trace
        .spans
        .sort_by_key(|span| (span.start_ns, std::cmp::Reverse(span.end_ns), span.id));
    trace.logs.sort_by_key(LogRecord::when_ns);
    trace
}

/// `new` is [`standalone`] and redacted.
pub fn renewed(new: Trace, old: &Trace) -> Trace {
    let mut new = in_order(new);
    let old = in_order(old.clone());
    let content = accidents_in_content(&new);
    let old_spans = counterparts(&new.spans, &old.spans, |span| span.name.clone());
    let old_logs = counterparts(&new.logs, &old.logs, |log| log.event_name.clone());

    take_over_ids(&mut new, &old, &old_spans);
    for (span, old) in new.spans.iter_mut().zip(&old_spans) {
        let Some(old) = old else { continue };
        take_over_origin(&mut span.origin, &old.origin);
        take_over_attributes(&mut span.attributes, &old.attributes, &content);
        for (event, old) in span.events.iter_mut().zip(&old.events) {
            take_over_attributes(&mut event.attributes, &old.attributes, &content);
        }
    }
    for (log, old) in new.logs.iter_mut().zip(&old_logs) {
        let Some(old) = old else { continue };
        take_over_origin(&mut log.origin, &old.origin);
        take_over_attributes(&mut log.attributes, &old.attributes, &content);
        take_over_value(&mut log.body, &old.body, &content);
    }

    let mut renewed = match with_old_times(&new, &old_spans, &old_logs) {
        Some(retimed) if order_of_steps(&retimed) == order_of_steps(&new) => retimed,
        _ => moved_to(new, start_ns(&old)),
    };
    drop_needless_clock_start(&mut renewed);
    in_order(renewed)
}

/// A text of the new run that shows what a placeholder hides in the old one. That happens when the
/// old run was redacted by patterns which this machine lacks. Gives the old text.
pub fn unredacted_text(new: &Trace, old: &Trace) -> Option<String> {
    /// A placeholder with less around it would fit any text.
    const MIN_CONTEXT_BYTES: usize = 8;

    let old_phrases = phrases(old);
    let mut new_phrases = phrases(new);
    new_phrases.retain(|phrase| !old_phrases.contains(phrase));
    let placeholders_in = |phrase: &str| phrase.matches(PLACEHOLDER_START).count();

    let mut redacted = old_phrases.iter().filter(|phrase| {
        placeholders_in(phrase) > 0 && ACCIDENT.replace_all(phrase, "").len() >= MIN_CONTEXT_BYTES
    });
    let is_exposed = |old: &&String| {
        new_phrases.iter().any(|new| {
            placeholders_in(new) < placeholders_in(old)
                && equivalent(&old.as_str().into(), &new.as_str().into(), &[])
        })
    };
    redacted.find(is_exposed).cloned()
}

/// The lines and quoted strings in a trace's attributes and log records.
fn phrases(trace: &Trace) -> HashSet<String> {
    let of_spans = trace.spans.iter().map(|span| span.attributes.to_json());
    let of_logs = trace.logs.iter().map(|log| log.body.to_json());
    let mut phrases = HashSet::new();
    for record in of_spans.chain(of_logs) {
        phrases.extend(record.to_string().split(['"', '\\']).map(str::to_owned));
    }
    phrases
}

/// For each new record, the old one that has the same name and the same place among its namesakes.
fn counterparts<'a, T>(new: &[T], old: &'a [T], name_of: fn(&T) -> String) -> Vec<Option<&'a T>> {
    let mut namesakes: HashMap<String, VecDeque<&T>> = HashMap::new();
    for record in old {
        namesakes
            .entry(name_of(record))
            .or_default()
            .push_back(record);
    }
    new.iter()
        .map(|record| namesakes.get_mut(&name_of(record))?.pop_front())
        .collect()
}

fn take_over_ids(new: &mut Trace, old: &Trace, old_spans: &[Option<&Span>]) {
    let taken: HashSet<SpanId> = old.spans.iter().map(|span| span.id).collect();
    let derived = (0_u64..).map(|count| SpanId::derive(&["recording", &count.to_string()]));
    let mut unused = derived.filter(|id| !taken.contains(id));
    let mut ids = HashMap::new();
    for (span, old) in new.spans.iter().zip(old_spans) {
        let id = old.map(|old| old.id).or_else(|| unused.next());
        ids.extend(id.map(|id| (span.id.to_bytes().to_vec(), id)));
    }

    let replace = |bytes: &mut Vec<u8>| {
        if let Some(id) = ids.get(bytes) {
            *bytes = id.to_bytes().into();
        }
    };
    new.id = old.id;
    for span in &mut new.spans {
        span.trace_id = old.id;
        span.id = ids[span.id.to_bytes().as_slice()];
        replace(&mut span.parent_id);
    }
    for log in &mut new.logs {
        log.trace_id = old.id.to_bytes().into();
        replace(&mut log.span_id);
    }
}

/// The resource names the machine and the process that made the first recording.
fn take_over_origin(new: &mut Arc<Origin>, old: &Origin) {
    Arc::make_mut(new).resource = old.resource.clone();
}

/// The ids and times that the model or a tool saw. A change in those is a real one.
fn accidents_in_content(trace: &Trace) -> HashSet<String> {
    let recording = Recording::of(trace.clone(), &Settings::default());
    let mut found = HashSet::new();
    for step in &recording.run.steps {
        let content = format!("{:?} {:?}", step.call, recording.prompt(step));
        found.extend(
            ACCIDENT
                .find_iter(&content)
                .map(|accident| accident.as_str().to_owned()),
        );
    }
    // A placeholder's digest depends on the data folder, and a replay takes any for any.
    found.retain(|accident| !accident.starts_with(PLACEHOLDER_START));
    found
}

fn take_over_attributes(new: &mut Attributes, old: &Attributes, content: &HashSet<String>) {
    for (key, value) in &mut new.0 {
        match old.get(key) {
            Some(old_value) if CIRCUMSTANCE.is_match(key) => *value = old_value.clone(),
            Some(old_value) => take_over_value(value, old_value, content),
            None => {}
        }
    }
    // Some senders keep attributes in a set, whose order changes from run to run.
    let places: HashMap<_, _> = old
        .iter()
        .enumerate()
        .map(|(place, (key, _))| (key, place))
        .collect();
    new.0
        .sort_by_key(|(key, _)| places.get(key.as_str()).copied().unwrap_or(usize::MAX));
}

fn take_over_value(new: &mut Value, old: &Value, content: &HashSet<String>) {
    if let (Value::Map(new), Value::Map(old)) = (&mut *new, old) {
        return take_over_attributes(new, old, content);
    }
    let Some((new_text, old_text)) = new.text().zip(old.text()) else {
        return;
    };
    let old_accidents: Vec<_> = ACCIDENT
        .find_iter(&old_text)
        .map(|found| found.as_str())
        .collect();
    if old_accidents.is_empty() || old_accidents.len() != ACCIDENT.find_iter(&new_text).count() {
        return;
    }

    let mut old_accidents = old_accidents.into_iter();
    let replaced = ACCIDENT.replace_all(&new_text, |found: &regex::Captures| {
        let accident = &found[0];
        let is_alike = |old: &&str| {
            old.starts_with(PLACEHOLDER_START) == accident.starts_with(PLACEHOLDER_START)
        };
        match old_accidents.next().filter(is_alike) {
            Some(old) if !content.contains(accident) => old.to_owned(),
            _ => accident.to_owned(),
        }
    });
    *new = replaced.into_owned().into();
}

/// `None` unless every record has an old one to take its times from.
fn with_old_times(
    new: &Trace,
    old_spans: &[Option<&Span>],
    old_logs: &[Option<&LogRecord>],
) -> Option<Trace> {
    let mut retimed = new.clone();
    for (span, old) in retimed.spans.iter_mut().zip(old_spans) {
        let old = (*old)?;
        span.start_ns = old.start_ns;
        span.end_ns = old.end_ns;
        for (index, event) in span.events.iter_mut().enumerate() {
            event.time_ns = old.events.get(index).map_or(old.end_ns, |old| old.time_ns);
        }
    }
    for (log, old) in retimed.logs.iter_mut().zip(old_logs) {
        let old = (*old)?;
        log.time_ns = old.time_ns;
        log.observed_ns = old.observed_ns;
    }
    Some(retimed)
}

/// Each step's turn, by its spans. Parallel calls may trade places without changing this.
fn order_of_steps(trace: &Trace) -> BTreeMap<Vec<SpanId>, usize> {
    let run = Recording::of(trace.clone(), &Settings::default()).run;
    run.steps
        .into_iter()
        .map(|step| (step.spans, step.turn))
        .collect()
}

fn start_ns(trace: &Trace) -> u64 {
    trace
        .spans
        .iter()
        .map(|span| span.start_ns)
        .min()
        .unwrap_or_default()
}

fn moved_to(mut trace: Trace, new_start_ns: u64) -> Trace {
    let old_start_ns = start_ns(&trace);
    let shift = |time_ns: &mut u64| {
        if *time_ns > 0 {
            *time_ns = time_ns
                .saturating_add(new_start_ns)
                .saturating_sub(old_start_ns);
        }
    };
    for span in &mut trace.spans {
        shift(&mut span.start_ns);
        shift(&mut span.end_ns);
        span.events
            .iter_mut()
            .for_each(|event| shift(&mut event.time_ns));
    }
    for log in &mut trace.logs {
        shift(&mut log.time_ns);
        shift(&mut log.observed_ns);
    }
    trace
}

/// The run is back at the time that its program's clock showed.
fn drop_needless_clock_start(trace: &mut Trace) {
    let start = Value::from(start_ns(trace) / 1_000_000);
    for span in &mut trace.spans {
        let attributes = &mut span.attributes.0;
        attributes.retain(|(key, value)| key.as_str() != names::CLOCK_START || *value != start);
    }
}

//! Summaries and findings as text.

use backtrail_domain::{Finding, RunLink, Summary, text};

use super::layout::{duration, local_time, table};

const MAX_FACT_LENGTH: usize = 600;
const MAX_STEPS_CITED: usize = 12;

/// One line of a run's description.
pub struct Fact {
    pub label: &'static str,
    pub value: String,
}

/// A row for each run, under a row of headings.
pub fn run_table(runs: &[Summary]) -> String {
    let headings = [
        "RUN", "STARTED", "OUTCOME", "AGENT", "TURNS", "TOKENS", "COST", "FINDINGS", "TASK",
    ];
    let mut rows = vec![headings.map(str::to_owned).to_vec()];
    rows.extend(runs.iter().map(run_row));
    table(rows)
}

fn run_row(run: &Summary) -> Vec<String> {
    let mut agent = text::excerpt(&run.name, 24);
    if let Some(link) = &run.parent {
        agent += &format!(
            " ({})",
            run.verdict.as_deref().unwrap_or(link.kind.as_str())
        );
    }
    let mut kinds: Vec<_> = run
        .findings
        .iter()
        .map(|finding| finding.kind.as_str())
        .collect();
    kinds.dedup();

    vec![
        run.trace_id.short(),
        local_time(run.start_unix_ms),
        run.outcome.as_str().to_owned(),
        agent,
        turns(run),
        run.tokens(),
        run.cost(),
        kinds.join(","),
        text::excerpt(run.task.as_deref().unwrap_or_default(), 40),
    ]
}

/// What is known of a run, in the order in which to show it.
pub fn facts(run: &Summary) -> Vec<Fact> {
    let mut facts = Vec::new();
    let mut add = |label, value: &str| {
        let value = text::excerpt(value, MAX_FACT_LENGTH);
        facts.push(Fact { label, value });
    };

    add("Outcome", &outcome(run));
    if let Some(error) = &run.error {
        add("Error", error);
    }
    if let Some(link) = &run.parent {
        add("Origin", &origin(link));
    }
    for (label, value) in [
        ("Verdict", &run.verdict),
        ("Version", &run.version),
        ("Where", &run.environment),
        ("User", &run.user_id),
    ] {
        if let Some(value) = value {
            add(label, value);
        }
    }
    if let Some(task) = &run.task {
        add("Task", task);
    }
    if let Some(answer) = &run.final_answer {
        add("Answer", answer);
    }

    if run.is_untimed {
        add("Started", "unknown: its file has no times");
    } else {
        let started = local_time(run.start_unix_ms);
        add(
            "Started",
            &format!("{started}, took {}", duration(run.duration_ms)),
        );
    }
    let tool_calls = text::count(run.tool_calls, "tool call");
    let spans = text::count(run.span_count, "span");
    add("Turns", &format!("{}; {tool_calls}, {spans}", turns(run)));
    add("Tokens", &tokens(run));
    if !run.unpriced_models.is_empty() {
        let lines = run.missing_prices().join("; ");
        add(
            "No price",
            &format!("add under [prices] in the configuration: {lines}"),
        );
    }
    add("Replay", &how_to_replay(run));
    if run.replay.possible {
        add("Test", &test_command(run, &run.trace_id.short()));
    }
    if !run.problems.is_empty() {
        add("Trace", &run.problems.join("; "));
    }
    facts
}

/// The outcome, with the reason for stopping where that says more.
pub fn outcome(run: &Summary) -> String {
    let outcome = run.outcome.as_str();
    match run.stop_reason.as_deref() {
        Some(reason) if reason != outcome => format!("{outcome} ({reason})"),
        _ => outcome.to_owned(),
    }
}

pub(super) fn turns(run: &Summary) -> String {
    match run.turn_cap {
        Some(cap) => format!("{}/{cap}", run.turns),
        None => run.turns.to_string(),
    }
}

fn origin(link: &RunLink) -> String {
    let origin = format!("{} of {}", link.kind.as_str(), link.trace_id.short());
    match link.at_step {
        Some(step) => format!("{origin} at step {step}"),
        None => origin,
    }
}

fn tokens(run: &Summary) -> String {
    if run.uncounted_calls > 0 && run.total_tokens() == 0 {
        return format!("unknown; cost {}", run.cost());
    }
    let bound = if run.uncounted_calls > 0 {
        "at least "
    } else {
        ""
    };
    format!(
        "{bound}{} in ({} cached), {} out; cost {}",
        text::number(run.input_tokens),
        text::number(run.cached_input_tokens),
        text::number(run.output_tokens),
        run.cost()
    )
}

/// The command that makes a test of a run, which goes by `name`.
pub fn test_command(run: &Summary, name: &str) -> String {
    let driver = if run.replay.needs_program {
        "-- YOUR_COMMAND"
    } else {
        "--agent YOUR_FILE"
    };
    format!("backtrail test tests/agent --add {name} {driver}")
}

/// The command that looks for the step to blame in a run, which goes by `name`.
pub fn blame_command(run: &Summary, name: &str) -> String {
    let program = if run.replay.needs_program {
        " --sealed -- YOUR_COMMAND"
    } else {
        ""
    };
    format!("backtrail blame {name}{program}")
}

pub(super) fn how_to_replay(run: &Summary) -> String {
    let id = run.trace_id.short();
    if let Some(missing) = &run.replay.missing {
        let hint = run.replay.hint.as_deref().unwrap_or_default();
        format!("not possible: {missing}. To record it, {hint}")
    } else if run.replay.needs_program {
        format!("backtrail replay {id} --sealed -- YOUR_COMMAND")
    } else {
        format!("backtrail replay {id}")
    }
}

/// A finding on two lines: what is wrong, then where and at what cost.
pub fn finding(finding: &Finding) -> String {
    let cited = finding.steps.iter().take(MAX_STEPS_CITED);
    let mut steps: Vec<_> = cited.map(ToString::to_string).collect();
    if finding.steps.len() > MAX_STEPS_CITED {
        steps.push("…".to_owned());
    }
    let steps = steps.join(", ");

    let mut details = match finding.onset {
        Some(onset) if finding.steps.len() > 1 => format!("Began at step {onset} (steps {steps})"),
        _ if finding.steps.is_empty() => "Before any step".to_owned(),
        _ => format!("At step {steps}"),
    };
    if finding.wasted_tokens > 0 || finding.wasted_ms > 0 {
        details += &format!(
            "; wasted {} tokens, {}, {}",
            text::number(finding.wasted_tokens),
            text::money(finding.wasted_usd),
            duration(finding.wasted_ms)
        );
    }
    for frame in finding
        .exception
        .iter()
        .flat_map(|exception| &exception.frames)
    {
        details += &format!("\n      at {frame}");
    }

    format!(
        "{}: {}\n    {details}",
        finding.kind.as_str(),
        finding.message
    )
}

//! Problems, and two versions side by side, as text.

use backtrail_domain::text;

use super::commands::with_flags;
use super::layout::{local_time, table};
use super::run::{blame_command, finding, run_table, test_command};
use crate::problems::{Problem, ProblemDetail};
use crate::versions::Comparison;

const MAX_VERSIONS_NAMED: usize = 4;

pub fn problem_table(problems: &[Problem]) -> String {
    let headings = [
        "PROBLEM",
        "STATUS",
        "RUNS",
        "USERS",
        "WASTED",
        "LAST SEEN",
        "VERSIONS",
        "TITLE",
    ];
    let mut rows = vec![headings.map(str::to_owned).to_vec()];
    for problem in problems {
        rows.push(vec![
            problem.id.clone(),
            problem.status.to_string(),
            text::number(problem.runs),
            text::number(problem.users),
            text::money(Some(problem.wasted_usd)),
            local_time(problem.last_seen_unix_ms),
            text::excerpt(&problem.versions.join(","), 24),
            text::excerpt(&problem.title, 120),
        ]);
    }
    table(rows)
}

/// How far a problem reaches, as "12 runs, 7 users, version 1.1, $0.31 wasted".
pub fn reach(problem: &Problem) -> String {
    let mut parts = vec![text::count(problem.runs as usize, "run")];
    if problem.users > 0 {
        parts.push(text::count(problem.users as usize, "user"));
    }
    match problem.versions.as_slice() {
        [] => {}
        [version] => parts.push(format!("version {version}")),
        versions if versions.len() <= MAX_VERSIONS_NAMED => {
            parts.push(format!("versions {}", versions.join(" and ")))
        }
        versions => parts.push(text::count(versions.len(), "version")),
    }
    if problem.wasted_usd > 0.0 {
        parts.push(format!("{} wasted", text::money(Some(problem.wasted_usd))));
    }
    parts.join(", ")
}

/// `flags` are as for [`commands`](super::commands()).
pub fn problem(detail: &ProblemDetail, flags: &str) -> String {
    let problem = &detail.problem;
    let seen = format!(
        "first {}, last {}",
        local_time(problem.first_seen_unix_ms),
        local_time(problem.last_seen_unix_ms)
    );
    let mut facts = vec![
        ("Status", problem.status.to_string()),
        ("Reach", reach(problem)),
        ("Seen", seen),
    ];
    for (label, counts) in [
        ("Versions", &detail.by_version),
        ("Where", &detail.by_environment),
        ("Users", &detail.by_user),
    ] {
        let counts: Vec<_> = counts
            .iter()
            .map(|(name, runs)| format!("{} ({runs})", text::excerpt(name, 40)))
            .collect();
        if !counts.is_empty() {
            facts.push((label, counts.join(", ")));
        }
    }
    if let Some(run) = detail.run_to_test() {
        facts.push((
            "Test",
            with_flags(&test_command(run, &run.trace_id.short()), flags),
        ));
        facts.push((
            "Blame",
            with_flags(&blame_command(run, &run.trace_id.short()), flags),
        ));
    }

    let mut lines = vec![format!("{}  {}", problem.title, problem.id)];
    lines.extend(
        facts
            .iter()
            .map(|(label, value)| format!("  {label:<8} {value}")),
    );
    lines.push(format!(
        "\nIn the latest run\n  {}",
        finding(&detail.finding)
    ));
    lines.push(format!("\n{}", run_table(&detail.examples)));
    lines.join("\n")
}

pub fn comparison(comparison: &Comparison) -> String {
    let Comparison {
        a,
        b,
        agents,
        problems,
    } = comparison;
    let heading = |label: &str| {
        vec![
            label.to_owned(),
            text::excerpt(&a.version, 30),
            text::excerpt(&b.version, 30),
        ]
    };

    let mut rows = vec![heading("VERSION")];
    rows.extend(
        comparison
            .rows()
            .into_iter()
            .map(|row| vec![row.label, row.a, row.b]),
    );
    let figures = format!(
        "Agents: {}\n\n{}",
        text::excerpt(&agents.join(", "), 200),
        table(rows)
    );
    if problems.is_empty() {
        return figures;
    }

    let mut problem_rows = vec![[heading("PROBLEM"), vec!["TITLE".to_owned()]].concat()];
    for change in problems {
        problem_rows.push(vec![
            change.id.clone(),
            a.share(change.runs_of_a),
            b.share(change.runs_of_b),
            text::excerpt(&change.title, 120),
        ]);
    }
    format!("{figures}\n\n{}", table(problem_rows))
}

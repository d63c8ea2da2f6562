//! The tools as an MCP client is told of them.

use backtrail_domain::Json;
use serde_json::json;
use strum::IntoEnumIterator;

#[derive(Clone, Copy, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Tool {
    ListRuns,
    Search,
    Outline,
    ReadStep,
    Diff,
    ListProblems,
    ReadProblem,
    StackTrace,
    Commands,
    Sql,
}

pub(super) fn tool_list() -> Json {
    Tool::iter().map(Tool::definition).collect()
}

impl Tool {
    fn definition(self) -> Json {
        json!({
            "name": self.to_string(),
            "description": self.description(),
            "inputSchema": {
                "type": "object",
                "properties": self.parameters(),
                "required": self.required_parameters(),
                "additionalProperties": false,
            },
            "annotations": {"readOnlyHint": true},
        })
    }

    fn description(self) -> &'static str {
        match self {
            Self::ListRuns => {
                "List runs, newest first. Set finding to any, or outcome to error, for failing ones."
            }
            Self::Search => "List the runs whose messages or tool results hold some text.",
            Self::Outline => "A run's outcome and findings, and one line for each step.",
            Self::ReadStep => "One step whole, then what the model saw there, a page at a time.",
            Self::Diff => "Where two runs first part, and what changed.",
            Self::ListProblems => {
                "What goes wrong, grouped by cause, most runs first. Set since to 24h for last night's."
            }
            Self::ReadProblem => {
                "One problem: the versions and users that it hit, its stack frames and its newest runs."
            }
            Self::StackTrace => {
                "The whole stack traces that a run recorded, the one that ended it first."
            }
            Self::Commands => {
                "The shell commands that replay a run, make a regression test of it, and find the step to blame."
            }
            Self::Sql => {
                "One SELECT over the tables runs, findings, steps and spans. DESCRIBE runs lists a table's columns."
            }
        }
    }

    pub(super) fn parameters(self) -> Json {
        let run = text("A run's id, a prefix of it, or last");
        let offset = number("Where the last page ended");
        let cursor = text("From the last page");

        match self {
            Self::ListRuns => with_filters(
                json!({"text": text("Text that the run holds, in any case"), "cursor": cursor}),
            ),
            Self::Search => with_filters(json!({"text": text("In any case"), "cursor": cursor})),
            Self::ListProblems => with_filters(
                json!({"status": text("open, regressed, resolved, muted, unresolved or all")}),
            ),
            Self::ReadProblem => json!({"problem": text("Its id")}),
            Self::StackTrace => json!({"run": run, "offset": offset}),
            Self::Commands => json!({"run": run}),
            Self::Sql => with_filters(json!({"sql": text("The query"), "offset": offset})),
            Self::Outline => json!({"run": run, "from_step": number("From 1")}),
            Self::ReadStep => json!({"run": run, "step": number("From 1"), "offset": offset}),
            Self::Diff => json!({"a": run, "b": run, "offset": offset}),
        }
    }

    fn required_parameters(self) -> &'static [&'static str] {
        match self {
            Self::ListRuns | Self::ListProblems => &[],
            Self::ReadProblem => &["problem"],
            Self::Sql => &["sql"],
            Self::Search => &["text"],
            Self::Outline | Self::StackTrace | Self::Commands => &["run"],
            Self::ReadStep => &["run", "step"],
            Self::Diff => &["a", "b"],
        }
    }
}

/// The filters on runs, by their names in the API, each with its description.
pub(super) const FILTERS: [(&str, &str); 15] = [
    (
        "outcome",
        "ok, error, turn_cap, waiting, uncertain, running or incomplete",
    ),
    (
        "finding",
        "any for runs in which something was found wrong, stall for loops, or one kind, such as crash",
    ),
    ("problem", "A problem's id"),
    ("agent", "An agent's name"),
    ("model", "A model's name"),
    ("tool", "A tool that was called"),
    ("service", "The service.name"),
    ("version", "The agent's version"),
    ("environment", "Such as production"),
    ("user_id", "The user whom it served"),
    ("conversation", "A conversation's id"),
    ("attribute", "KEY=VALUE on some span or resource"),
    ("origin", "original, replay or fork"),
    ("since", "An age such as 24h, a date or an RFC 3339 time"),
    ("until", "As since"),
];

fn with_filters(mut parameters: Json) -> Json {
    for (name, description) in FILTERS {
        parameters[name] = text(description);
    }
    parameters
}

fn text(description: &str) -> Json {
    json!({"type": "string", "description": description})
}

fn number(description: &str) -> Json {
    json!({"type": "integer", "description": description})
}

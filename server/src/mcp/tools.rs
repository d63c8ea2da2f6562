//! What each MCP tool answers.

use backtrail_domain::{Json, text};
use backtrail_service::problems::ProblemFilter;
use backtrail_service::query::{Paging, RunFilter};
use backtrail_service::{Error, Recording, Result, Workspace, describe, run_name};

use super::arguments::{Arguments, bad_argument};
use super::schema::Tool;

const RUNS_PER_PAGE: usize = 20;
const STEPS_PER_PAGE: usize = 40;
const CHARACTERS_PER_PAGE: usize = 6000;
const MAX_FINDINGS: usize = 8;
const MAX_DIFFERING_STEPS: usize = 200;

pub(super) fn call(workspace: &Workspace, name: &str, arguments: &Json) -> Result<String> {
    let Ok(tool) = name.parse() else {
        return Err(Error::not_found(
            format!("there is no tool {name}"),
            "list the tools",
        ));
    };
    let call = ToolCall {
        workspace,
        arguments: Arguments::of(tool, arguments)?,
    };
    match tool {
        Tool::ListRuns | Tool::Search => call.list_runs(),
        Tool::Outline => call.outline(),
        Tool::ReadStep => call.read_step(),
        Tool::Diff => call.diff(),
        Tool::ListProblems => call.list_problems(),
        Tool::ReadProblem => call.read_problem(),
        Tool::StackTrace => call.stack_trace(),
        Tool::Commands => call.commands(),
        Tool::Sql => call.sql(),
    }
}

struct ToolCall<'a> {
    workspace: &'a Workspace,
    arguments: Arguments<'a>,
}

impl ToolCall<'_> {
    fn list_runs(&self) -> Result<String> {
        let filter = self.arguments.filter()?;
        let paging = Paging {
            limit: Some(RUNS_PER_PAGE.to_string()),
            cursor: self.arguments.text("cursor"),
            ..Paging::default()
        };
        let page = self.workspace.connect()?.list(&filter, &paging)?;

        let mut listing = if page.runs.is_empty() {
            "No run matches.".to_owned()
        } else {
            describe::run_table(&page.runs)
        };
        if let Some(cursor) = page.next {
            listing += &format!("\nThere are more: cursor {cursor}");
        }
        Ok(listing)
    }

    fn outline(&self) -> Result<String> {
        let run = self.recording("run")?.run;
        let summary = &run.summary;
        let step_count = run.steps.len();
        let start = self
            .arguments
            .number("from_step")?
            .unwrap_or(1)
            .saturating_sub(1);
        let end = start.saturating_add(STEPS_PER_PAGE).min(step_count);

        let name = text::excerpt(&summary.name, 80);
        let mut lines = vec![format!("{name} {}", summary.trace_id)];
        if start == 0 {
            for fact in describe::facts(summary) {
                lines.push(format!("{}: {}", fact.label, fact.value));
            }
            lines.extend(
                summary
                    .findings
                    .iter()
                    .take(MAX_FINDINGS)
                    .map(describe::finding),
            );
        }

        let steps = run.steps.get(start..end).unwrap_or_default();
        lines.push(describe::step_table(steps));
        if end < step_count {
            let next = end + 1;
            lines.push(format!(
                "There are {step_count} steps: go on with from_step {next}"
            ));
        }
        Ok(lines.join("\n"))
    }

    fn read_step(&self) -> Result<String> {
        let recording = self.recording("run")?;
        let number = self
            .arguments
            .number("step")?
            .ok_or_else(|| bad_argument("step"))?;
        self.page_of(&describe::step_with_checkpoint(&recording, number)?)
    }

    fn diff(&self) -> Result<String> {
        let diff = backtrail_service::diff(&self.recording("a")?, &self.recording("b")?);
        self.page_of(&describe::diff(&diff, MAX_DIFFERING_STEPS))
    }

    fn list_problems(&self) -> Result<String> {
        let wanted = ProblemFilter {
            status: self.arguments.text("status"),
        };
        let mut listed = self
            .workspace
            .connect()?
            .problems(&self.arguments.filter()?, &wanted)?;
        if listed.problems.is_empty() {
            return Ok("No run that passes the filters has a finding.".to_owned());
        }

        listed.problems.truncate(RUNS_PER_PAGE);
        let mut listing = describe::problem_table(&listed.problems);
        if listed.total > RUNS_PER_PAGE {
            listing += &format!(
                "\nThere are {} in all: narrow them with a filter",
                listed.total
            );
        }
        Ok(listing)
    }

    fn read_problem(&self) -> Result<String> {
        let name = self.arguments.required("problem")?;
        let detail = self
            .workspace
            .connect()?
            .problem(&name, &RunFilter::default())?;
        Ok(describe::problem(&detail, &self.workspace.flags()))
    }

    fn stack_trace(&self) -> Result<String> {
        self.page_of(&describe::stack_traces(&self.recording("run")?))
    }

    fn commands(&self) -> Result<String> {
        let run = self.recording("run")?.run.summary;
        Ok(describe::commands(&run, &self.workspace.flags()))
    }

    fn sql(&self) -> Result<String> {
        let query = self.arguments.required("sql")?;
        let answer = self
            .workspace
            .connect()?
            .sql(&query, &self.arguments.filter()?)?;
        let mut table = describe::row_table(&answer);
        if answer.truncated {
            table += &format!("\nOnly the first {} rows are here.", answer.rows.len());
        }
        self.page_of(&table)
    }

    /// The part of a long text that starts at the `offset` argument.
    fn page_of(&self, whole: &str) -> Result<String> {
        let start = self.arguments.number("offset")?.unwrap_or(0);
        let end = start.saturating_add(CHARACTERS_PER_PAGE);
        let length = whole.chars().count();

        let mut page: String = whole
            .chars()
            .skip(start)
            .take(CHARACTERS_PER_PAGE)
            .collect();
        if end < length {
            page += &format!("\n[{length} characters in all: go on with offset {end}]");
        }
        Ok(page)
    }

    /// The stored run that an argument names. A URL's server is ignored, and a file is refused.
    fn recording(&self, key: &str) -> Result<Recording> {
        let given = self.arguments.required(key)?;
        let name = run_name::without_server(&given);
        if run_name::is_file(name) {
            return Err(bad_argument(key));
        }
        Ok(self.workspace.open_run(name)?.recording)
    }
}

//! The flags that choose runs, which several commands share.

use backtrail_service::query::RunFilter;
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Filters (most can be repeated)")]
pub(crate) struct Filters {
    /// Text that some message or result holds
    #[arg(long, short = 'q', value_name = "TEXT")]
    search: Option<String>,
    /// running, ok, error, turn_cap, waiting, uncertain or incomplete
    #[arg(long)]
    outcome: Vec<String>,
    /// A kind of finding, or any, none or stall
    #[arg(long, value_name = "KIND")]
    finding: Vec<String>,
    /// Runs that went in circles
    #[arg(long)]
    stalled: bool,
    /// Runs in which this agent took part
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Runs that called this model
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Runs that called this tool
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Runs with this service.name
    #[arg(long, value_name = "NAME")]
    service: Vec<String>,
    /// Runs of this version of the agent
    #[arg(long = "version", id = "agent_version", value_name = "VERSION")]
    version: Vec<String>,
    /// Runs in this environment, such as production
    #[arg(long, value_name = "NAME")]
    environment: Vec<String>,
    /// Runs that served this user
    #[arg(long, alias = "user", value_name = "ID")]
    user_id: Vec<String>,
    /// Runs that have this problem
    #[arg(long, value_name = "ID")]
    problem: Vec<String>,
    /// original, replay or fork
    #[arg(long)]
    origin: Vec<String>,
    /// pinned, noted, good or bad
    #[arg(long)]
    label: Vec<String>,
    /// The runs of one conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Runs with this attribute on some span or resource; if repeated, with all
    #[arg(long, value_name = "KEY=VALUE")]
    attribute: Vec<String>,
    /// An age such as 24h, a date in UTC, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// As --since
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Also traces with no GenAI span
    #[arg(long)]
    all: bool,
}

impl From<Filters> for RunFilter {
    fn from(flags: Filters) -> Self {
        let mut filter = Self {
            q: flags.search,
            outcome: flags.outcome,
            finding: flags.finding,
            agent: flags.agent,
            model: flags.model,
            tool: flags.tool,
            service: flags.service,
            version: flags.version,
            environment: flags.environment,
            user_id: flags.user_id,
            problem: flags.problem,
            origin: flags.origin,
            label: flags.label,
            conversation: flags.conversation,
            attribute: flags.attribute,
            since: flags.since,
            until: flags.until,
            ..Self::default()
        };
        // An absent switch means "either", not "false".
        if flags.stalled {
            filter.stalled = Some(true.to_string());
        }
        if flags.all {
            filter.all = Some(true.to_string());
        }
        filter
    }
}

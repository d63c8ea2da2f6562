//! `demo`: the real harness and server, in a temporary folder, with a scripted model.

use backtrail_server::Server;
use backtrail_service::demo::{DemoOperator, make_runs};
use backtrail_service::{Findings, Workspace};

use super::serve::Ports;
use crate::error::{Exit, Result};
use crate::output::{quoted, say};
use crate::process::{LogFormat, start_log};

pub(crate) fn demo(ports: Ports) -> Result<Exit> {
    start_log(LogFormat::Text);
    let folder = tempfile::Builder::new()
        .prefix("backtrail-demo-")
        .tempdir()?;
    let workspace = Workspace::new(folder.path());
    let service = workspace.open(Findings::Kept)?.with_operator(DemoOperator);
    let stalled = make_runs(&service)?.short();

    let server = Server::bind_for_demo(workspace, service, ports.port, ports.grpc_port)?;
    let url = server.pages_url();
    let data = quoted(&folder.path().display().to_string());
    let greeting = format!(
        "\
The demo is at {url}

See what a bad release broke, and whom it hit:
  {url}/problems

Open the stalled run, press \"Fork from here\", and change the tool result to: in transit
  {url}/runs/{stalled}

Or, in another terminal:
  backtrail --data {data} show {stalled}
  backtrail --data {data} replay {stalled}

Ctrl-C ends the demo and removes its runs."
    );

    server.run(|| drop(say(greeting)))?;
    Ok(Exit::Done)
}

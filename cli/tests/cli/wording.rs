//! Snapshots of what commands print and how they exit, so that a change of wording is reviewed.
//!
//! After a change that is meant, run `INSTA_UPDATE=always cargo test wording` and read the diff
//! of the `snapshots` folder.

use std::fmt::Write;
use std::fs;

use insta::assert_snapshot;
use insta_cmd::assert_cmd_snapshot;

use crate::support::{BINARY, TestEnv, corpus_path, repository_path};

/// Ids of the corpus runs `pydantic-ai/loop` and `pydantic-ai/handoff`.
const LOOP_RUN: &str = "5c7cb96a";
const HANDOFF_RUN: &str = "8b80c749";

/// Commands and their output, in order, as a terminal would show them.
struct Transcript<'a> {
    env: &'a TestEnv,
    text: String,
}

impl<'a> Transcript<'a> {
    fn new(env: &'a TestEnv) -> Self {
        Self {
            env,
            text: String::new(),
        }
    }

    /// Runs `backtrail` with arguments that are quoted as in a shell.
    fn run(&mut self, arguments: &str) {
        let words = shlex::split(arguments).unwrap();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let output = self.env.run(&words);

        writeln!(self.text, "$ backtrail {arguments}").unwrap();
        self.text.push_str(&output.stdout);
        if !output.stderr.is_empty() {
            writeln!(self.text, "[stderr]").unwrap();
            self.text.push_str(&output.stderr);
        }
        let status = output.status.expect("no signal killed the command");
        writeln!(self.text, "[exit {status}]\n").unwrap();
    }

    /// For recorded runs, whose ids and times never change. The folder's path is filtered.
    fn assert_matches(&self, snapshot: &str) {
        let folder = self.env.path("");
        let resolved_folder = folder.canonicalize().unwrap().join("");
        let text = self
            .text
            .replace(resolved_folder.to_str().unwrap(), "[TEMP]/")
            .replace(folder.to_str().unwrap(), "[TEMP]/");

        insta::with_settings!({ omit_expression => true }, {
            assert_snapshot!(snapshot, text);
        });
    }

    /// For runs that the test itself made, whose ids and times differ each time.
    fn assert_matches_with_new_runs(&self, snapshot: &str) {
        let filters = vec![
            (r"\b[0-9a-f]{32}\b", "[ID]"),
            (r"\b[0-9a-f]{12}\b", "[SHORT ID]"),
            (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "[TIME]"),
            (r"\b\d+(\.\d)? (µs|ms|s)\b", "[DURATION]"),
            // A table's columns are as wide as its longest duration.
            (r" +\[DURATION\]", " [DURATION]"),
            (r"\[DURATION\] +", "[DURATION] "),
        ];
        insta::with_settings!({ filters => filters }, {
            self.assert_matches(snapshot);
        });
    }
}

/// The names that `backtrail --help` lists under "Commands:".
fn command_names() -> Vec<String> {
    let help = TestEnv::new().succeed(&["--help"]).stdout;
    let (_, listing) = help.split_once("Commands:\n").unwrap();
    listing
        .lines()
        .take_while(|line| !line.is_empty())
        .map(|line| line.split_whitespace().next().unwrap().to_owned())
        .filter(|name| name != "help")
        .collect()
}

#[test]
fn help() {
    // Help shows the values of environment variables, so it must see none.
    let backtrail = || {
        let mut command = insta_cmd::Command::new(BINARY);
        command.env_clear();
        command
    };

    assert_cmd_snapshot!("help", backtrail().arg("--help"));
    for name in command_names() {
        assert_cmd_snapshot!(format!("help_{name}"), backtrail().args([&name, "--help"]));
    }
}

#[test]
fn listing_runs() {
    let env = TestEnv::with_corpus(&["pydantic-ai"]);
    let mut transcript = Transcript::new(&env);

    transcript.run("runs");
    transcript.run("runs --stalled");
    transcript.run("runs --sort tokens --limit 1");
    transcript.run("runs --tool no_such_tool");
    transcript.run("runs --data empty");

    // A cursor depends on when the run was stored.
    insta::with_settings!({ filters => vec![(r"--cursor=\S+", "--cursor=[CURSOR]")] }, {
        transcript.assert_matches("listing_runs");
    });
}

#[test]
fn reading_a_run() {
    let env = TestEnv::with_corpus(&["pydantic-ai"]);
    let mut transcript = Transcript::new(&env);

    transcript.run(&format!("show {LOOP_RUN}"));
    transcript.run(&format!("show {LOOP_RUN} --step 3"));
    transcript.run(&format!("show {LOOP_RUN} --json"));
    transcript.run(&format!("show {HANDOFF_RUN}"));
    transcript.run(&format!("diff {LOOP_RUN} {HANDOFF_RUN}"));
    transcript.run(&format!("diff {LOOP_RUN} {LOOP_RUN}"));
    transcript.run(&format!("export {LOOP_RUN} --format markdown"));

    transcript.assert_matches("reading_a_run");
}

#[test]
fn querying() {
    let env = TestEnv::with_corpus(&["pydantic-ai"]);
    let mut transcript = Transcript::new(&env);
    let query = "'SELECT outcome, count(*) AS runs FROM runs GROUP BY ALL ORDER BY outcome'";

    transcript.run(&format!("sql {query}"));
    transcript.run(&format!("sql {query} --csv"));
    transcript.run(&format!("sql {query} --json --stalled"));
    transcript.run("export --parquet lake");
    transcript.run("export --parquet lake");

    transcript.assert_matches("querying");
}

#[test]
fn importing() {
    let env = TestEnv::new();
    let spans = fs::read(corpus_path("pydantic-ai/ok/01.traces.pb")).unwrap();
    env.write("good.pb", spans);
    env.write("cut.json", r#"{"resourceSpans": ["#);
    let mut transcript = Transcript::new(&env);

    transcript.run("import good.pb");
    transcript.run("import good.pb --json");
    transcript.run("import good.pb cut.json");
    transcript.run("import cut.json");

    transcript.assert_matches("importing");
}

#[test]
fn upkeep() {
    let env = TestEnv::with_corpus(&["pydantic-ai"]);
    let mut transcript = Transcript::new(&env);

    transcript.run(&format!("pin {LOOP_RUN}"));
    transcript.run(&format!("pin {LOOP_RUN} --remove"));
    transcript.run("backup copy");
    transcript.run("backup copy");
    transcript.run(&format!("delete {LOOP_RUN}"));
    transcript.run("restore copy");
    transcript.run("restore copy --data restored");
    transcript.run("restore nowhere --data restored");

    transcript.assert_matches("upkeep");
}

#[test]
fn errors() {
    let env = TestEnv::with_corpus(&["pydantic-ai/ok"]);
    env.write_agent("openai", "Help.");
    env.write("bad.toml", "[server]\nprot = 1");
    let mut transcript = Transcript::new(&env);

    transcript.run("shwo last");
    transcript.run("show nope");
    transcript.run("show last --step 99");
    transcript.run("runs --outcome good");
    transcript.run("runs --since yesterday-ish");
    transcript.run("runs --config bad.toml");
    transcript.run("import missing.jsonl");
    transcript.run("sql 'DELETE FROM runs'");
    transcript.run("run agent.toml ' '");
    transcript.run("run agent.toml Hi");
    transcript.run("run bad.toml Hi");
    transcript.run("resume last");
    transcript.run("replay last");
    transcript.run("replay last -- true");
    transcript.run("replay last --yes -- ./no-such-program");
    transcript.run("fork last --at 99");
    transcript.run("test nowhere");

    transcript.assert_matches("errors");
}

#[test]
fn from_a_failed_run_to_a_test() {
    let mut env = TestEnv::new();
    let _model = env.start_model();
    env.write_agent("openai", "Help.");
    env.write(
        "suite/backtrail.toml",
        "[[test]]\nrecording = 'order.jsonl'\nagent = '../agent.toml'",
    );
    let mut transcript = Transcript::new(&env);

    transcript.run("run agent.toml 'Where is B-7731?'");
    transcript.run("show last");
    transcript.run("export last --output suite/order.jsonl");
    transcript.run("replay last");
    transcript.run("replay last --until 3");
    transcript.run("fork last --at 2 --result 'in transit'");
    transcript.run("test suite");

    env.write_agent("openai", "Help more.");
    transcript.run("replay suite/order.jsonl --agent agent.toml");
    transcript.run("test suite");
    transcript.run("test suite --accept");
    transcript.run("test suite --only nothing");

    transcript.assert_matches_with_new_runs("from_a_failed_run_to_a_test");
}

#[test]
fn deciding() {
    let mut env = TestEnv::new();
    let _model = env.start_model();
    let example = fs::read_to_string(repository_path("examples/refund/agent.toml")).unwrap();
    let agent = example.replace(
        r#"["python3", "receiver.py", "pay-once"]"#,
        "['echo', 'R-1']",
    );
    env.write("agent.toml", agent + "approval = true\n");
    let mut transcript = Transcript::new(&env);

    transcript.run("run agent.toml 'Refund A-1042'");
    transcript.run("approve last");
    transcript.run("approve last");
    transcript.run("run agent.toml 'Refund A-1042'");
    transcript.run("deny last --reason 'Over the limit' --no-resume");
    transcript.run("resume last");
    transcript.run("delete last");

    transcript.assert_matches_with_new_runs("deciding");
}

#[test]
fn a_password_in_the_wrong_place_is_not_repeated() {
    let env = TestEnv::new();
    let url = "http://ann:sesame@127.0.0.1:8123";
    env.write("wrong.toml", format!("[server]\nport = \"{url}\""));

    for arguments in [
        ["migrate", url].as_slice(),
        &["serve", "--port", url],
        &["serve", "--config", "wrong.toml"],
    ] {
        let error = env.error_of(arguments);
        assert!(error.contains("http://***@127.0.0.1:8123"), "{error}");
        assert!(!error.contains("sesame"), "{error}");
    }
}

#[test]
fn a_command_that_needs_a_stored_run_says_so_of_a_file() {
    for command in ["export", "pin", "delete"] {
        let error = TestEnv::new().error_of(&[command, "tests/quote.jsonl"]);
        assert!(error.contains("\"tests/quote.jsonl\" is a path"), "{error}");
    }
}

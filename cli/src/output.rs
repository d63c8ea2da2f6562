//! Writing to terminals and pipes, and asking the user.
//!
//! A command's result goes to standard output (`say`), and remarks to standard error (`tell`).
//! Text from a trace must not be able to drive a terminal, so all of it is made inert here.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use backtrail_service::describe::inert;
pub(crate) use backtrail_service::describe::quoted;

use crate::error::{Error, Result};
use crate::process::takes_colour;

/// A line of the command's result.
pub(crate) fn say(line: impl Display) -> Result<()> {
    let line = inert(&line.to_string());
    write_bytes(format!("{line}\n").as_bytes())
}

pub(crate) fn say_bold(line: impl Display) -> Result<()> {
    if !takes_colour(io::stdout()) {
        return say(line);
    }
    let line = inert(&line.to_string());
    write_bytes(format!("\x1b[1m{line}\x1b[0m\n").as_bytes())
}

pub(crate) fn say_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(io::Error::from)?;
    give(format!("{json}\n").as_bytes())
}

/// Content that a program gets exactly as it is, and a terminal gets inert.
pub(crate) fn give(content: &[u8]) -> Result<()> {
    give_as_written(|out| out.write_all(content))
}

/// Like [`give`], for content that is too large to gather first.
pub(crate) fn give_as_written(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if io::stdout().is_terminal() {
        to_stdout(|stdout| write(&mut Inert(stdout)))
    } else {
        to_stdout(write)
    }
}

/// Makes each write [`inert`]. A write must not end within a character.
struct Inert<'a>(&'a mut dyn Write);

impl Write for Inert<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write_all(inert(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(crate) fn write_bytes(bytes: &[u8]) -> Result<()> {
    to_stdout(|stdout| stdout.write_all(bytes))
}

fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Error::ReaderLeft),
        written => Ok(written?),
    }
}

/// A line for the person, apart from the result.
pub(crate) fn tell(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", inert(&line.to_string()));
}

/// `None` at the end of the input.
pub(crate) fn ask(question: &str) -> Option<String> {
    let _ = write!(io::stderr(), "{question} ");
    let mut reply = String::new();
    match io::stdin().read_line(&mut reply) {
        Ok(0) | Err(_) => None,
        Ok(_) => Some(reply.trim().to_owned()),
    }
}

/// Passes only if the user, at a terminal, says yes. Callers skip it for `--yes`.
pub(crate) fn confirm(question: &str) -> Result<()> {
    if !io::stdin().is_terminal() {
        return Err(Error::new(
            "this needs your consent, and there is no terminal to ask on",
            "add --yes to give it",
        ));
    }
    let reply = ask(&format!("{question} [y/N]")).unwrap_or_default();
    match reply.to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::new("nothing was done", "answer y, or add --yes")),
    }
}

//! The real binary, with real sockets and a real store. Only the model is scripted.

#![cfg(unix)]

mod access;
mod commands;
mod drill;
mod fuzz;
mod otlp;
mod replaying;
mod support;
mod upkeep;

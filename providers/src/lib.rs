//! Model providers' formats, to and from Backtrail's messages.
//!
//! `shapes` reads messages wherever they turn up, in a trace or on the wire. Because one reader
//! serves both, a replay compares like with like. [`Wire`] is the HTTP body codec, for the harness
//! as a client and the replayer as a server. Nothing here does I/O.

#[doc(hidden)]
pub mod shapes;
mod wire;

pub use wire::{Request, Wire, WireError};

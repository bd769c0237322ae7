//! The script sandbox: Luau, dressed as the Lua 5.1 that Redis scripts are written for.
//!
//! [`Script::compile`] makes bytecode once, and each thread's [`Sandbox`] runs it against a [`Host`].

#[macro_use]
mod stack;

mod dialect;
mod failure;
mod library;
mod number;
mod replies;
mod runtime;
mod sandbox;
mod script;

use herdless_protocol::Output;

pub use failure::Failure;
pub use sandbox::{Call, Sandbox};
pub use script::{Digest, Script, Shebang};

/// The levels of `redis.log`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
}

/// What a running script needs from the server.
pub trait Host {
    /// Runs a command, and writes its one reply.
    fn call(&mut self, args: &[&[u8]], reply: &mut Output);

    /// Whether the user may run a command. The error is the text of a reply.
    fn permits(&mut self, args: &[&[u8]]) -> Result<bool, &'static str>;

    fn log(&mut self, level: LogLevel, message: &[u8]);

    /// A seed for a script that asks for random numbers without giving one.
    fn random_seed(&mut self) -> u32;

    /// Asked every few hundred steps. True ends the script.
    fn is_killed(&mut self) -> bool;
}

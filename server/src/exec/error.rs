//! Error replies.

use std::borrow::Cow;

use herdless_store::{PatternTooComplex, WrongType};

/// How much of a user's argument an error repeats.
const QUOTED_BYTES: usize = 128;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

/// What a handler returns. After an error, whatever it had written is taken back.
pub type Outcome<T = ()> = Result<T, Error>;

impl Error {
    pub const SYNTAX: Error = Error::new("ERR syntax error");
    pub const WRONG_TYPE: Error =
        Error::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const NOT_INTEGER: Error = Error::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Error = Error::new("ERR value is not a valid float");
    pub const NO_SUCH_KEY: Error = Error::new("ERR no such key");
    pub const OUT_OF_MEMORY: Error = Error::new("OOM command not allowed when used memory > 'maxmemory'.");
    pub const REPLY_TOO_LARGE: Error = Error::new("ERR the reply would be over twice proto-max-bulk-len");
    pub const READ_ONLY: Error = Error::new("READONLY You can't write against a read only replica.");
    pub const LOADING: Error = Error::new("LOADING Redis is loading the dataset in memory");
    pub const CLUSTER_DOWN: Error = Error::new("CLUSTERDOWN The cluster is down");
    pub const BUSY: Error =
        Error::new("BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE.");

    pub const fn new(text: &'static str) -> Error {
        Error(Cow::Borrowed(text.as_bytes()))
    }

    /// `before`, the start of a user's `argument`, and `after`.
    pub fn quoting(before: &str, argument: &[u8], after: &str) -> Error {
        [before.as_bytes(), &argument[..argument.len().min(QUOTED_BYTES)], after.as_bytes()].concat().into()
    }

    pub fn wrong_arity(command: &str) -> Error {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    /// For a subcommand whose arguments are wrong in a way that its arity cannot say.
    pub fn subcommand_syntax(args: &[&[u8]]) -> Error {
        let hint = format!("'. Try {} HELP.", args[0].to_ascii_uppercase().escape_ascii());
        Error::quoting("ERR unknown subcommand or wrong number of arguments for '", args[1], &hint)
    }

    pub fn text(&self) -> &[u8] {
        &self.0
    }
}

impl From<&'static str> for Error {
    fn from(text: &'static str) -> Error {
        Error::new(text)
    }
}

impl From<Vec<u8>> for Error {
    fn from(text: Vec<u8>) -> Error {
        Error(Cow::Owned(text))
    }
}

impl From<String> for Error {
    fn from(text: String) -> Error {
        text.into_bytes().into()
    }
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Error {
        Error::WRONG_TYPE
    }
}

impl From<PatternTooComplex> for Error {
    fn from(error: PatternTooComplex) -> Error {
        format!("ERR {error}").into()
    }
}

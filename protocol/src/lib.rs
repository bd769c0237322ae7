//! The Redis wire protocol: bytes to requests, and replies to bytes.
//!
//! This crate knows no command and no socket.

mod inline;
mod number;
mod output;
mod request;
mod token;

pub use inline::split_words;
pub use number::{format_double, parse_double, parse_integer};
pub use output::{Mark, Output, Protocol};
pub use request::{Limits, Parsed, Parser, ProtocolError};
pub use token::{Token, Tokens};

//! Why a connection runs no commands for now.

use std::ops::Range;

use herdless_protocol::Protocol;
use herdless_store::WaitTicket;

use super::request::OwnedRequest;

pub enum Pause {
    /// For a lease. The next command ends it.
    Wait(Wait),
    /// In `BLPOP` or its like.
    Blocked,
}

pub struct Wait {
    pub key: Box<[u8]>,
    pub ticket: WaitTicket,
    /// The reply is `GET`'s.
    pub plain: bool,
    pub tracked: bool,
}

pub struct Blocked {
    pub request: OwnedRequest,
    /// The arguments that are waited on.
    pub keys: Range<usize>,
    /// The type that one of them must have for the command to go on.
    pub type_name: &'static str,
    pub db: usize,
    pub protocol: Protocol,
    pub turn: u64,
}

impl Blocked {
    pub fn first_key(&self) -> &[u8] {
        self.request.args()[self.keys.start]
    }
}

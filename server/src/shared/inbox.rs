//! How other threads get a worker's attention.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::*;

use herdless_store::ClientId;
use mio::{Poll, Token, Waker};
use parking_lot::Mutex;

/// No client has this id.
const WAKER: Token = Token(0);

pub struct Inbox {
    waker: Waker,
    filled: AtomicBool,
    /// The clients that have mail.
    addressees: Mutex<Vec<ClientId>>,
}

impl Inbox {
    pub fn new(poll: &Poll) -> io::Result<Inbox> {
        Ok(Inbox {
            waker: Waker::new(poll.registry(), WAKER)?,
            filled: AtomicBool::new(false),
            addressees: Mutex::default(),
        })
    }

    /// Notes that a client has mail, and says whether the worker must be woken for it.
    pub fn note_mail(&self, client: ClientId) -> bool {
        let mut addressees = self.addressees.lock();
        addressees.push(client);
        !self.filled.swap(true, Release)
    }

    /// Has the worker look for new connections.
    pub fn announce_connection(&self) {
        let addressees = self.addressees.lock();
        self.filled.store(true, Release);
        drop(addressees);
        self.wake();
    }

    pub fn wake(&self) {
        if let Err(error) = self.waker.wake() {
            tracing::error!(%error, "cannot wake a worker");
        }
    }

    #[inline]
    pub fn is_filled(&self) -> bool {
        self.filled.load(Acquire)
    }

    pub fn take(&self) -> Vec<ClientId> {
        let mut addressees = self.addressees.lock();
        self.filled.store(false, Release);
        std::mem::take(&mut addressees)
    }
}

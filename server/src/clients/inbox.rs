//! How other threads get a worker's attention.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::*};

use herdless_store::ClientId;
use mio::{Poll, Token, Waker};
use parking_lot::Mutex;

use crate::clients::client::Client;
use crate::net::stream::Stream;

/// No client has this id.
const WAKER: Token = Token(0);

pub enum Notice {
    Accepted(Stream, Arc<Client>),
    Mail(ClientId),
}

pub struct Inbox {
    waker: Waker,
    filled: AtomicBool,
    notices: Mutex<Vec<Notice>>,
}

impl Inbox {
    pub fn new(poll: &Poll) -> io::Result<Inbox> {
        Ok(Inbox {
            waker: Waker::new(poll.registry(), WAKER)?,
            filled: AtomicBool::new(false),
            notices: Mutex::default(),
        })
    }

    /// Adds a notice, and says whether the worker must be woken for it.
    pub fn push(&self, notice: Notice) -> bool {
        let mut notices = self.notices.lock();
        notices.push(notice);
        !self.filled.swap(true, Release)
    }

    /// Notes that a client has mail, and says whether the worker must be woken for it.
    pub fn note_mail(&self, client: ClientId) -> bool {
        self.push(Notice::Mail(client))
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

    /// Drops the notices, where no worker reads them.
    pub fn clear(&self) {
        self.take();
    }

    pub fn take(&self) -> Vec<Notice> {
        let mut notices = self.notices.lock();
        self.filled.store(false, Release);
        std::mem::take(&mut notices)
    }
}

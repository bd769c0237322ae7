//! A script that has run past `busy-reply-threshold`, and its killing.

use super::Scripts;
use crate::exec::{Outcome, Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusyScript {
    Killable,
    /// Ending it now would leave half of its writes.
    HasWritten,
    Killed,
}

/// Others get `BUSY` for as long as this lives.
pub struct Busy<'a>(&'a Server);

impl<'a> Busy<'a> {
    pub fn declare(server: &'a Server, has_written: bool) -> Busy<'a> {
        *server.part::<Scripts>().busy.lock() =
            Some(if has_written { BusyScript::HasWritten } else { BusyScript::Killable });
        server.keyspace_lock.set_busy(true);
        Busy(server)
    }

    pub fn is_killed(&self) -> bool {
        *self.0.part::<Scripts>().busy.lock() == Some(BusyScript::Killed)
    }

    /// Makes the script unkillable, unless it has been killed already.
    pub fn may_write(&self) -> bool {
        let mut state = self.0.part::<Scripts>().busy.lock();
        let alive = *state != Some(BusyScript::Killed);
        if alive {
            *state = Some(BusyScript::HasWritten);
        }
        alive
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.keyspace_lock.set_busy(false);
        *self.0.part::<Scripts>().busy.lock() = None;
    }
}

pub fn kill(server: &Server) -> Outcome {
    match &mut *server.part::<Scripts>().busy.lock() {
        None => Err("NOTBUSY No scripts in execution right now.".into()),
        Some(BusyScript::HasWritten) => Err("UNKILLABLE Sorry the script already executed write commands against \
            the dataset. You can either wait the script termination or kill the server in a hard way using the \
            SHUTDOWN NOSAVE command."
            .into()),
        Some(state) => {
            *state = BusyScript::Killed;
            Ok(())
        }
    }
}

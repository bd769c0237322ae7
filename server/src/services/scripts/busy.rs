//! A script that has run past `busy-reply-threshold`, and its killing.

use super::Scripts;
use crate::shared::keyspace_lock::KeyspaceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusyScript {
    Killable,
    /// Ending it now would leave half of its writes.
    HasWritten,
    Killed,
}

/// Others get `BUSY` for as long as this lives.
pub struct Busy<'a>(&'a Scripts, &'a KeyspaceLock);

impl<'a> Busy<'a> {
    pub fn declare(scripts: &'a Scripts, lock: &'a KeyspaceLock, has_written: bool) -> Busy<'a> {
        *scripts.busy.lock() = Some(if has_written { BusyScript::HasWritten } else { BusyScript::Killable });
        lock.set_busy(true);
        Busy(scripts, lock)
    }

    pub fn is_killed(&self) -> bool {
        *self.0.busy.lock() == Some(BusyScript::Killed)
    }

    /// Makes the script unkillable, unless it has been killed already.
    pub fn may_write(&self) -> bool {
        let mut state = self.0.busy.lock();
        let alive = *state != Some(BusyScript::Killed);
        if alive {
            *state = Some(BusyScript::HasWritten);
        }
        alive
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.1.set_busy(false);
        *self.0.busy.lock() = None;
    }
}

pub fn kill(scripts: &Scripts) -> Result<(), &'static str> {
    match &mut *scripts.busy.lock() {
        None => Err("NOTBUSY No scripts in execution right now."),
        Some(BusyScript::HasWritten) => {
            Err("UNKILLABLE Sorry the script already executed write commands against \
            the dataset. You can either wait the script termination or kill the server in a hard way using the \
            SHUTDOWN NOSAVE command.")
        }
        Some(state) => {
            *state = BusyScript::Killed;
            Ok(())
        }
    }
}

//! A script that has run past `busy-reply-threshold`, and its killing.

use crate::Server;
use crate::engine::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusyScript {
    Killable,
    /// Ending it now would leave half of its writes.
    HasWritten,
    Killed,
}

/// Others get `BUSY` for as long as this lives.
pub struct Busy(&'static Server);

impl Busy {
    pub fn declare(server: &'static Server, has_written: bool) -> Busy {
        *server.scripts.busy.lock() =
            Some(if has_written { BusyScript::HasWritten } else { BusyScript::Killable });
        server.keyspace_lock.set_busy(true);
        Busy(server)
    }

    pub fn is_killed(&self) -> bool {
        *self.0.scripts.busy.lock() == Some(BusyScript::Killed)
    }

    /// Makes the script unkillable, unless it has been killed already.
    pub fn may_write(&self) -> bool {
        let mut state = self.0.scripts.busy.lock();
        let alive = *state != Some(BusyScript::Killed);
        if alive {
            *state = Some(BusyScript::HasWritten);
        }
        alive
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.keyspace_lock.set_busy(false);
        *self.0.scripts.busy.lock() = None;
    }
}

pub fn kill(server: &Server) -> Outcome {
    match &mut *server.scripts.busy.lock() {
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

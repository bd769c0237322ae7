//! Whether a command's keys are this node's to serve.

use herdless_cluster::{Slot, key_slot};

use crate::engine::{Args, Context, Error, Outcome, Spec};

const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");

/// The one slot of all `keys`, if there are any.
#[inline]
fn common_slot<'k>(keys: impl Iterator<Item = &'k [u8]>) -> Outcome<Option<Slot>> {
    let mut slots = keys.map(key_slot);
    let first = slots.next();
    if slots.all(|slot| Some(slot) == first) { Ok(first) } else { Err(CROSS_SLOT) }
}

impl Context<'_> {
    /// Checks that this node serves the command's keys. The thread holds its permit.
    #[inline]
    pub fn route(&mut self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        if self.server.cluster.ownership.get().is_none() { Ok(()) } else { self.route_in_cluster(spec, args) }
    }

    #[inline(never)]
    fn route_in_cluster(&self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        // A client may always leave a channel, wherever its slot has gone.
        if spec.name == "sunsubscribe" {
            return Ok(());
        }
        self.route_together(spec.keys.iter().flat_map(|keys| keys.positions(args)).map(|at| args[at]))
    }

    /// Checks that this node serves all of these keys and shard channels, and that they share a slot.
    pub fn route_together<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) -> Outcome {
        let Some(ownership) = self.server.cluster.ownership.get() else { return Ok(()) };
        common_slot(keys)?.map_or(Ok(()), |slot| ownership.check(slot, self.keyspace.now().monotonic_us))
    }

    /// Checks that this node serves a key at this very moment, for a reply that comes later than its command.
    pub fn route_again(&self, key: &[u8]) -> Outcome {
        let ownership = self.server.cluster.ownership.get();
        ownership.map_or(Ok(()), |ownership| ownership.check(key_slot(key), self.server.clock.monotonic_us()))
    }

    /// Refuses `what` in cluster mode, which has one database.
    pub fn check_single_database(&self, what: &str) -> Outcome {
        match self.server.cluster.ownership.get() {
            None => Ok(()),
            Some(_) => Err(format!("ERR {what} is not allowed in cluster mode").into()),
        }
    }
}

//! Whether a command's keys are this node's to serve.

use herdless_cluster::{Slot, key_slot};

use super::ownership::Ownership;
use crate::context::{Context, Origin};
use crate::error::{Error, Outcome};
use crate::table::{Args, Spec};

const CROSS_SLOT: Error = Error::new("CROSSSLOT Keys in request don't hash to the same slot");

/// The one slot of all `keys`, if there are any.
#[inline]
fn common_slot<'k>(keys: impl Iterator<Item = &'k [u8]>) -> Outcome<Option<Slot>> {
    let mut slots = keys.map(key_slot);
    let first = slots.next();
    if slots.all(|slot| Some(slot) == first) { Ok(first) } else { Err(CROSS_SLOT) }
}

impl Context<'_> {
    /// Checks that this node serves the command's keys. The thread holds its pass.
    #[inline]
    pub fn route(&mut self, spec: &'static Spec, args: Args<'_>) -> Outcome {
        match self.server.cluster.ownership.get() {
            None => Ok(()),
            Some(ownership) => self.route_in_cluster(ownership, spec, args),
        }
    }

    #[inline(never)]
    fn route_in_cluster(&self, ownership: &Ownership, spec: &'static Spec, args: Args<'_>) -> Outcome {
        // A client may always leave a channel, wherever its slot has gone.
        if spec.name == "sunsubscribe" {
            return Ok(());
        }
        let now_us = self.keyspace.now().monotonic_us;
        let keys_and_channels = spec.keys.iter().flat_map(|keys| keys.positions(args)).map(|at| args[at]);
        let routed = common_slot(keys_and_channels)
            .and_then(|slot| slot.map_or(Ok(()), |slot| ownership.check(slot, now_us)));
        // A client that was redirected would run the first part of the script twice.
        routed.map_err(|error| match self.origin {
            Origin::Script if error == CROSS_SLOT => {
                let problem = "in script attempted to access keys that don't hash to the same slot";
                format!("ERR Command '{}' {problem}", spec.name).into()
            }
            Origin::Script if ownership.is_fenced(now_us) => {
                "ERR Script attempted to execute a command while the cluster is down".into()
            }
            Origin::Script => "ERR Script attempted to access a non local key in a cluster node".into(),
            _ => error,
        })
    }

    /// Checks that this node serves all of a transaction's keys.
    pub fn route_together<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) -> Outcome {
        let Some(ownership) = self.server.cluster.ownership.get() else { return Ok(()) };
        common_slot(keys)?.map_or(Ok(()), |slot| ownership.check(slot, self.keyspace.now().monotonic_us))
    }

    /// Refuses `what` in cluster mode, which has one database.
    pub fn check_single_database(&self, what: &str) -> Outcome {
        match self.server.cluster.ownership.get() {
            None => Ok(()),
            Some(_) => Err(format!("ERR {what} is not allowed in cluster mode").into()),
        }
    }
}

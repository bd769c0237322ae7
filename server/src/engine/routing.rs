//! Whether a command's keys are this node's to serve.

use super::{Args, Context, Core, Outcome, Spec};

/// Hears that all other nodes have done something, or why one may not have.
pub type Spread = Box<dyn FnOnce(Result<(), String>) + Send>;

/// The cluster, as commands see it.
pub trait Router: Send + Sync {
    /// Checks that this node serves all of these keys and shard channels, and that they share a slot.
    fn check(&self, keys: &mut dyn Iterator<Item = &[u8]>, now_us: u64) -> Outcome;

    /// Passes a published message on to the other nodes.
    fn relay(&self, channel: &[u8], message: &[u8]);

    /// Has the other nodes carry out the `XTAG` that goes on with `words`. This does not wait for them.
    fn spread_invalidation(&self, words: Args<'_>, now_us: u64, then: Spread);
}

pub fn mode(server: &Core) -> &'static str {
    if server.router.get().is_some() { "cluster" } else { "standalone" }
}

/// Checks that this node serves the command's keys. The thread holds its permit.
#[inline]
pub fn route(cx: &Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    if cx.server.router.get().is_none() { Ok(()) } else { route_in_cluster(cx, spec, args) }
}

#[inline(never)]
fn route_in_cluster(cx: &Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    // A client may always leave a channel, wherever its slot has gone.
    if spec.name == "sunsubscribe" {
        return Ok(());
    }
    route_together(cx, spec.keys.iter().flat_map(|keys| keys.positions(args)).map(|at| args[at]))
}

/// See [`Router::check`].
pub fn route_together<'k>(cx: &Context<'_>, mut keys: impl Iterator<Item = &'k [u8]>) -> Outcome {
    cx.server.router.get().map_or(Ok(()), |router| router.check(&mut keys, cx.keyspace.now().monotonic_us))
}

/// Checks that this node serves a key at this very moment, for a reply that comes later than its command.
pub fn route_again(cx: &Context<'_>, key: &[u8]) -> Outcome {
    let check = |router: &dyn Router| router.check(&mut [key].into_iter(), cx.server.clock.monotonic_us());
    cx.server.router.get().map_or(Ok(()), |router| check(&**router))
}

/// Refuses `what` in cluster mode, which has one database.
pub fn check_single_database(cx: &Context<'_>, what: &str) -> Outcome {
    match cx.server.router.get() {
        None => Ok(()),
        Some(_) => Err(format!("ERR {what} is not allowed in cluster mode").into()),
    }
}

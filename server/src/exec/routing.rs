//! Whether a command's keys are this node's to serve.

use herdless_store::Mutation;

use super::session::Session;
use super::wait::Pause;
use super::{Args, Context, Error, Outcome, Server, Spec};

/// A slot is about to be served again, here or elsewhere. A client's command waits for that.
pub const HELD: Error = Error::new("TRYAGAIN The hash slot is changing hands");
/// How soon a command that is held tries again.
const HOLD_STEP_US: u64 = 2000;

/// Hears that all other nodes have done something, or why one may not have.
pub type Spread = Box<dyn FnOnce(Result<(), String>) + Send>;

/// Who wants some keys, and what for.
pub struct Request<'a> {
    pub session: &'a Session,
    /// `None` for a reply or a message that comes later than its command.
    pub spec: Option<&'static Spec>,
    pub now_us: u64,
}

/// A command's change to the rule with this pattern: its words, or `None` for its removal.
pub struct RuleChange<'a> {
    pub pattern: &'a [u8],
    pub words: Option<Vec<String>>,
}

/// The cluster, as commands see it.
pub trait Router: Send + Sync {
    /// Checks that this node serves all of these keys and shard channels, and that they share a slot.
    fn check(&self, keys: &mut dyn Iterator<Item = &[u8]>, request: &Request<'_>) -> Outcome;

    /// Passes a published message on to the other nodes.
    fn relay(&self, channel: &[u8], message: &[u8]);

    /// Has the other nodes carry out the `XTAG` that goes on with `words`. This does not wait for them.
    fn spread_invalidation(&self, words: Args<'_>, now_us: u64, then: Spread);

    /// Likewise for an `XRULE`.
    fn spread_rule(&self, change: RuleChange<'_>, then: Spread);

    /// Hears of each change to the store while slots are being sent. The change's shard is held.
    fn note_change(&self, mutation: Mutation<'_>);
}

pub fn mode(server: &Server) -> &'static str {
    if server.router.get().is_some() { "cluster" } else { "standalone" }
}

/// Checks that this node serves the command's keys. The thread holds its permit.
#[inline]
pub fn route(cx: &Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    if cx.server.router.get().is_none() { Ok(()) } else { route_in_cluster(cx, spec, args) }
}

#[inline(never)]
fn route_in_cluster(cx: &Context<'_>, spec: &'static Spec, args: Args<'_>) -> Outcome {
    match spec.name {
        // A client may always leave a channel, wherever its slot has gone.
        "sunsubscribe" => Ok(()),
        // Once it has begun it cannot wait. Any other refusal is its own to make.
        "exec" if is_transaction_held(cx) => Err(HELD),
        _ => route_together(
            cx,
            spec,
            spec.keys.iter().flat_map(|keys| keys.positions(args)).map(|at| args[at]),
        ),
    }
}

fn is_transaction_held(cx: &Context<'_>) -> bool {
    let mut queued = cx.session.transaction.iter().flat_map(|transaction| &transaction.queued);
    queued.any(|request| {
        route_in_cluster(cx, cx.server.commands.get(request.command), &request.args()) == Err(HELD)
    })
}

/// See [`Router::check`].
pub fn route_together<'k>(
    cx: &Context<'_>,
    spec: &'static Spec,
    mut keys: impl Iterator<Item = &'k [u8]>,
) -> Outcome {
    let request = Request { session: cx.session, spec: Some(spec), now_us: cx.keyspace.now().monotonic_us };
    cx.server.router.get().map_or(Ok(()), |router| router.check(&mut keys, &request))
}

/// Checks that this node serves a key at this very moment, for a reply that comes later than its command.
pub fn route_again(cx: &Context<'_>, key: &[u8]) -> Outcome {
    let Some(router) = cx.server.router.get() else { return Ok(()) };
    let request = Request { session: cx.session, spec: None, now_us: cx.server.clock.monotonic_us() };
    router.check(&mut [key].into_iter(), &request)
}

/// Leaves the command in its connection's input and says so, if `refusal` is [`HELD`].
#[cold]
pub fn postpone(cx: &mut Context<'_>, refusal: &Error) -> bool {
    let is_held = *refusal == HELD;
    if is_held {
        cx.session.pause = Some(Pause::Postponed);
        cx.session.deadline_us = Some(cx.keyspace.now().monotonic_us + HOLD_STEP_US);
    }
    is_held
}

/// Refuses `what` in cluster mode, which has one database.
pub fn check_single_database(cx: &Context<'_>, what: &str) -> Outcome {
    match cx.server.router.get() {
        None => Ok(()),
        Some(_) => Err(format!("ERR {what} is not allowed in cluster mode").into()),
    }
}

//! May this command run now? Clients, `EXEC`, scripts, woken waiters and the replica all ask [`admit`].

use herdless_protocol::Protocol;

use super::{Args, Context, Effect, Error, Flags, Origin, Outcome, Spec, access, routing};
use crate::cluster::ownership::Redirect;
use crate::shared::gate::Scope;
use crate::shared::replication_flags::ReplicationFlags;

/// What a transaction allows only if each of its commands does.
const PERMISSIONS: Flags = flags!(LOADING | WHILE_SYNCING | STALE);

pub enum Refusal {
    /// Not yet: it stays in its connection's input, and is tried again at this time at the latest.
    Held {
        until_us: u64,
    },
    /// What the user lacks.
    Denied(String),
    Redirect(Redirect),
    /// The server has stopped.
    Stopped,
    Error(Error),
}

impl<T: Into<Error>> From<T> for Refusal {
    fn from(error: T) -> Refusal {
        Refusal::Error(error.into())
    }
}

impl Refusal {
    /// The reply, for a command that cannot wait.
    #[cold]
    pub fn into_error(self, cx: &Context<'_>) -> Error {
        match self {
            Refusal::Held { .. } => routing::error(cx, Redirect::Held),
            Refusal::Denied(what) => format!("NOPERM {what}").into(),
            Refusal::Redirect(redirect) => routing::error(cx, redirect),
            Refusal::Stopped => "ERR the server is shutting down".into(),
            Refusal::Error(error) => error,
        }
    }
}

/// Decides whether a command may run or be queued now, and gets it the hold on the keyspace and the memory that it needs.
/// Unless the command is inside a transaction or script, no shard may be held.
#[inline(always)]
pub fn admit(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>) -> Result<(), Refusal> {
    if cx.session.is_primary {
        // The primary has admitted it, and a copy must follow.
        return Ok(());
    }
    let (is_sent, queues) = (cx.origin == Origin::Client, cx.session.queues(spec));
    if queues && spec.flags.contains(Flags::NO_MULTI) {
        return Err("ERR Command not allowed inside a transaction".into());
    }
    access::authorize(cx, spec, args)?;
    if is_sent && cx.session.is_subscriber() {
        check_while_subscribed(cx, spec)?;
    }
    // One that is nested has what its transaction or script was given.
    let is_nested = matches!(cx.origin, Origin::Transaction | Origin::Script);
    if !is_nested && !enter(cx, spec, args, queues)? {
        return Ok(());
    }
    if cx.server.cluster.get().is_some() {
        routing::route(cx, spec, args)?;
    }
    if is_sent && (cx.heed_gate() || !cx.session.unconfirmed.is_empty()) {
        check_holds(cx, spec, args)?;
    }
    // After the gate, since a write that a failover holds is to meet the role that comes of it.
    if !cx.server.flags.get().is_empty() {
        check_role(cx, spec)?;
    }
    if !is_nested && (queues || flags_of(cx, spec).contains(Flags::DENY_OOM)) {
        cx.make_room()?;
    }
    Ok(())
}

/// A command's flags, which for `EXEC` are those of its transaction too.
#[inline(always)]
fn flags_of(cx: &Context<'_>, spec: &Spec) -> Flags {
    if !spec.flags.contains(Flags::RUNS_QUEUE) {
        return spec.flags;
    }
    let join = |all: Flags, one: Flags| (all | one) - (PERMISSIONS - (all & one));
    cx.queued().fold(spec.flags, |all, (queued, _)| join(all, queued.flags))
}

/// How far this request writes.
pub fn effect_of(cx: &Context<'_>, spec: &Spec, args: Args<'_>) -> Effect {
    if spec.flags.contains(Flags::RUNS_QUEUE) {
        return cx.queued().map(|(spec, args)| effect_of(cx, spec, &args)).max().unwrap_or(Effect::None);
    }
    let script = match spec.name {
        "eval" => cx.server.scripts.by_source(args[1]).ok(),
        "evalsha" => cx.server.scripts.by_digest(args[1]),
        _ => None,
    };
    let says_no_writes = script.and_then(|script| script.shebang).is_some_and(|shebang| shebang.no_writes);
    if says_no_writes { Effect::None } else { spec.flags.effect() }
}

#[cold]
fn check_while_subscribed(cx: &Context<'_>, spec: &Spec) -> Outcome {
    if cx.out.protocol != Protocol::Resp2 || spec.flags.contains(Flags::WHILE_SUBSCRIBED) {
        return Ok(());
    }
    let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
    Err(format!("ERR Can't execute '{}': {allowed}", spec.name).into())
}

/// Takes a share of the keyspace, or all of it. False if the command is to run without, beside a busy script.
#[inline(always)]
fn enter(cx: &mut Context<'_>, spec: &'static Spec, args: Args<'_>, queues: bool) -> Result<bool, Refusal> {
    let alone = if spec.flags.contains(Flags::RUNS_QUEUE) {
        is_transaction_alone(cx)
    } else {
        spec.runs_alone(args) && !queues && !is_parallel_script(cx, spec)
    };
    if if alone { cx.worker.enter_alone(cx.keyspace) } else { cx.worker.enter(cx.keyspace) } {
        Ok(true)
    } else if cx.server.keyspace_lock.is_closed() {
        Err(Refusal::Stopped)
    } else if spec.flags.contains(Flags::ALLOW_BUSY) {
        Ok(false)
    } else {
        Err(Error::BUSY.into())
    }
}

/// Those who listen to every change are to hear a transaction or script in one piece.
fn is_overheard(cx: &Context<'_>, writes: bool) -> bool {
    writes && !cx.worker.settings.store.events.is_empty() || cx.server.monitors.are_listening()
}

/// A transaction whose commands all name their keys needs only those keys' shards.
fn is_transaction_alone(cx: &Context<'_>) -> bool {
    let needs_all = |(spec, args): (&Spec, Vec<&[u8]>)| {
        spec.flags.intersects(Flags::OWN_LOCKS | Flags::PUBSUB)
            || spec.runs_alone(&args)
            || is_overheard(cx, spec.flags.effect() >= Effect::Lease)
    };
    cx.queued().any(needs_all) || cx.session.watches.keys().any(|(db, _)| *db != cx.session.db)
}

fn is_parallel_script(cx: &Context<'_>, spec: &Spec) -> bool {
    let settings = &cx.worker.settings;
    spec.flags.contains(Flags::RUNS_SCRIPT)
        && settings.parallel_scripts
        && settings.threads > 1
        && !is_overheard(cx, true)
}

/// What being a replica, having too few, or a failed save rules out.
#[inline(never)]
fn check_role(cx: &Context<'_>, spec: &Spec) -> Outcome {
    let (role, flags) = (cx.server.flags.get(), flags_of(cx, spec));
    let effect =
        if spec.flags.contains(Flags::RUNS_QUEUE) { effect_of(cx, spec, &[]) } else { flags.effect() };
    if role.contains(ReplicationFlags::REPLICA) && effect >= Effect::Lease {
        // A cluster's replica passes an `XTAG` on to the primaries.
        let passes_on = spec.flags.contains(Flags::WRITES_ANY_KEY) && cx.server.cluster.get().is_some();
        return if passes_on { Ok(()) } else { Err(Error::READ_ONLY) };
    }
    if role.contains(ReplicationFlags::LOADING) && !flags.intersects(Flags::LOADING | Flags::WHILE_SYNCING) {
        return Err(Error::LOADING);
    }
    if role.contains(ReplicationFlags::CUT_OFF)
        && !cx.worker.settings.replication.serves_stale
        && !flags.contains(Flags::STALE)
    {
        return Err("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.".into());
    }
    if effect == Effect::Write { check_durability(cx) } else { Ok(()) }
}

/// For a write whose loss would cost more than a load.
#[inline]
pub fn check_durability(cx: &Context<'_>) -> Outcome {
    let saving = &cx.worker.settings.persistence;
    if cx.server.flags.has(ReplicationFlags::UNSAVED) && saving.stops_writes && !saving.save_points.is_empty()
    {
        return Err(
            "MISCONF The last save has failed, and stop-writes-on-bgsave-error is set. The log says why."
                .into(),
        );
    }
    let is_short = cx.server.flags.has(ReplicationFlags::TOO_FEW_REPLICAS);
    if is_short { Err("NOREPLICAS Not enough good replicas to write.".into()) } else { Ok(()) }
}

/// Holds a command while the gate is closed to it, or while its connection has something else to wait for first.
#[inline(never)]
fn check_holds(cx: &Context<'_>, spec: &Spec, args: Args<'_>) -> Result<(), Refusal> {
    let now_us = cx.keyspace.now().monotonic_us;
    let may_wait = if spec.flags.contains(Flags::AWAITS_LOAD) {
        // A plain read sees to this itself, once it knows that it must wait.
        spec.flags.contains(Flags::BLOCKING) && !cx.more_input
    } else {
        spec.flags.contains(Flags::BLOCKING)
            || spec.name == "shutdown"
            || spec.flags.contains(Flags::AWAITS_NODES) && cx.server.cluster.get().is_some()
    };
    if may_wait && !cx.session.unconfirmed.is_empty() {
        return Err(Refusal::Held { until_us: now_us });
    }
    // A replica's acknowledgements are what a pause may be waiting for.
    if !cx.server.gate.is_closed(now_us) || cx.session.feed.is_some() && spec.name == "replconf" {
        return Ok(());
    }
    let scope = if effect_of(cx, spec, args) == Effect::None { Scope::All } else { Scope::Writes };
    cx.server.gate.closed_until(scope, now_us).map_or(Ok(()), |until_us| Err(Refusal::Held { until_us }))
}

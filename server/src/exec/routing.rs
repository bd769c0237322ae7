//! Whether a command's keys are this node's to serve.

use std::sync::Arc;

use super::admission::{Refusal, effect_of};
use super::{Args, Context, Effect, Error, Flags, Origin, Outcome, Server, Spec};
use crate::cluster::member::Member;
use crate::cluster::ownership::{Access, Redirect};

/// How soon a command whose slot is changing hands tries again.
const HOLD_STEP_US: u64 = 2000;

pub fn mode(server: &Server) -> &'static str {
    if server.cluster.get().is_some() { "cluster" } else { "standalone" }
}

/// Checks that this node serves the command's keys, or for `EXEC` all those of its transaction.
#[inline]
pub fn route(cx: &Context<'_>, spec: &Spec, args: Args<'_>) -> Result<(), Refusal> {
    let is_served =
        |(member, key): (&Arc<Member>, &&[u8])| member.ownership.serves(key, cx.keyspace.now().monotonic_us);
    let only_key = spec.only_key.and_then(|position| args.get(position));
    if cx.server.cluster.get().zip(only_key).is_some_and(is_served) {
        Ok(())
    } else {
        route_in_full(cx, spec, args)
    }
}

#[inline(never)]
fn route_in_full(cx: &Context<'_>, spec: &Spec, args: Args<'_>) -> Result<(), Refusal> {
    let routed = if spec.flags.contains(Flags::RUNS_QUEUE) {
        let queued: Vec<_> = cx.queued().collect();
        let names = queued.iter().flat_map(|(spec, args)| spec.routed_names(args));
        check(cx, names, || access_of(cx, spec, args)).and_then(|()| {
            queued
                .iter()
                .try_for_each(|(spec, args)| check(cx, spec.routed_names(args), || access_of(cx, spec, args)))
        })
    } else if spec.name == "sunsubscribe" {
        // A client may always leave a channel, wherever its slot has gone.
        Ok(())
    } else {
        check(cx, spec.routed_names(args), || access_of(cx, spec, args))
    };
    routed.map_err(|redirect| match redirect {
        Redirect::Held => Refusal::Held { until_us: cx.keyspace.now().monotonic_us + HOLD_STEP_US },
        redirect => Refusal::Redirect(redirect),
    })
}

fn access_of(cx: &Context<'_>, spec: &Spec, args: Args<'_>) -> Access {
    match effect_of(cx, spec, args) {
        _ if cx.origin == Origin::Unblocking => Access::Resumed,
        Effect::None if cx.session.reads_replicas || spec.name == "ssubscribe" => Access::Replica,
        Effect::Write => Access::Write,
        _ => Access::Primary,
    }
}

#[inline]
fn check<'k>(
    cx: &Context<'_>,
    keys: impl Iterator<Item = &'k [u8]>,
    access: impl FnOnce() -> Access,
) -> Result<(), Redirect> {
    cx.server
        .cluster
        .get()
        .map_or(Ok(()), |member| member.ownership.check(keys, access, cx.keyspace.now().monotonic_us))
}

/// Checks that this node serves a key at this very moment, for a reply that comes later than its command.
pub fn route_again(cx: &Context<'_>, key: &[u8]) -> Outcome {
    let Some(member) = cx.server.cluster.get() else { return Ok(()) };
    let checked =
        member.ownership.check([key].into_iter(), || Access::Resumed, cx.server.clock.monotonic_us());
    checked.map_err(|redirect| error(cx, redirect))
}

/// The reply that tells a client what to do.
pub fn error(cx: &Context<'_>, redirect: Redirect) -> Error {
    match redirect {
        Redirect::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot".into(),
        Redirect::Moved(slot, owner) => {
            format!("MOVED {slot} {}", owner.address(cx.session.client.endpoints.is_tls)).into()
        }
        Redirect::Held => "TRYAGAIN The hash slot is changing hands".into(),
        Redirect::InTransit => "TRYAGAIN The hash slot is being handed over".into(),
        Redirect::NotServed => "CLUSTERDOWN Hash slot not served".into(),
        Redirect::Down => Error::CLUSTER_DOWN,
    }
}

/// Refuses `what` in cluster mode, which has one database.
pub fn check_single_database(cx: &Context<'_>, what: &str) -> Outcome {
    match cx.server.cluster.get() {
        None => Ok(()),
        Some(_) => Err(format!("ERR {what} is not allowed in cluster mode").into()),
    }
}

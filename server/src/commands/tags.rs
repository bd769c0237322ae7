//! `XTAG`: invalidating values by their tags, here and on the other nodes of a cluster.

use herdless_store::{Invalidation, check_tag};

use crate::exec::wait::spreading;
use crate::exec::wait::spreading::Spreading;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Origin, Outcome};

const CANNOT_WAIT: Error = Error::new(
    "ERR in cluster mode, XTAG waits for the other nodes, so it cannot be in a transaction or script",
);

/// With all other threads kept out, no transaction sees half of an invalidation.
pub const INVALIDATES: Flags = flags!(WRITE | FAST | WHOLE_KEYSPACE | WRITES_ANY_KEY | AWAITS_NODES);

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stampede", category: Category::STAMPEDE.union(Category::KEYSPACE), commands: &[
    Command::container("xtag", "Invalidates values by their tags.", &[
        Command::new("xtag|del", -3, |cx, args| xtag(cx, Invalidation::Delete, args), INVALIDATES, &[])
            .doc("tag [tag ...]", "Deletes every value that has one of the tags, and voids the loads that will bring one."),
        Command::new("xtag|stale", -3, |cx, args| xtag(cx, Invalidation::Stale, args), INVALIDATES, &[])
            .doc("tag [tag ...]", "Expires every value that has one of the tags, leaving it to be served stale."),
        Command::help("xtag|help"),
    ]),
]};

fn xtag(cx: &mut Context<'_>, how: Invalidation, args: Args<'_>) -> Outcome {
    let Some(member) = cx.server.cluster.get() else {
        return invalidate_here(cx, how, &args[2..]).map(|()| cx.out.ok());
    };
    if cx.origin != Origin::Client {
        return Err(CANNOT_WAIT);
    }
    invalidate_here(cx, how, &args[2..])?;
    let then = spreading::await_nodes(cx, Spreading::Invalidation);
    let spread = member.spread_invalidation(&args[1..], cx.worker.permit());
    member.peers.control.0.spawn(async move { then(spread.await) });
    Ok(())
}

/// A replica leaves it to its primary's journal.
pub fn invalidate_here(cx: &mut Context<'_>, how: Invalidation, tags: Args<'_>) -> Outcome {
    tags.iter().try_for_each(|tag| check_tag(tag)).map_err(|error| format!("ERR {error}"))?;
    if !cx.server.store.is_replica() {
        cx.keyspace.invalidate_tags(how, tags);
    }
    Ok(())
}

//! `CLUSTER`, and the commands that cluster clients send on their connections.

pub mod import;
pub mod topology;

use std::cmp::Ordering;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{RuleBook, SLOTS, Slot, key_slot};
use herdless_store::Invalidation;

use self::topology::{info, links, myid, myshardid, nodes, replicas, shards, slots};
use super::tags;
use crate::cluster::member::Member;
use crate::cluster::moves;
use crate::cluster::ownership::Ownership;
use crate::exec::args::integer;
use crate::exec::wait::spreading;
use crate::exec::wait::spreading::Spreading;
use crate::exec::{Args, Category, Command, Context, Error, Family, Flags, Outcome, access, args};

const DISABLED: Error = Error::new("ERR This instance has cluster support disabled");
const ASKS: Flags = flags!(LOADING | STALE);
const WALKS: Flags = flags!(STALE | OWN_LOCKS);
/// A move makes room by itself, and its last step waits for replicas.
const IMPORTS: Flags =
    flags!(WRITE | ADMIN | NO_SCRIPT | NO_MULTI | SKIP_SLOWLOG | OWN_LOCKS | LEASE_TRAFFIC | WRITES_ANY_KEY);
const VARIES: &str = "nondeterministic_output";
const HELP: Command = Command::help("cluster|help");

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "cluster", category: Category::empty(), commands: &[
    Command::container("cluster", "Describes the cluster.", &[
        Command::new("cluster|info", 2, info, ASKS, &[]).doc("", "Gives the cluster's state as this node sees it.").tips(VARIES),
        Command::new("cluster|myid", 2, myid, ASKS, &[]).doc("", "Gives this node's id."),
        Command::new("cluster|nodes", 2, nodes, ASKS, &[]).doc("", "Lists the nodes and their slots as text.").tips(VARIES),
        Command::new("cluster|myshardid", 2, myshardid, ASKS, &[]).doc("", "Gives the id of this node's shard, which is that of its primary.").tips(VARIES),
        Command::new("cluster|replicas", 3, replicas, ASKS.union(Flags::ADMIN), &[]).doc("node-id", "Lists a primary's replicas, as NODES does.").tips(VARIES),
        Command::new("cluster|slaves", 3, replicas, ASKS.union(Flags::ADMIN), &[]).doc("node-id", "An older name for REPLICAS.").tips(VARIES),
        Command::new("cluster|links", 2, links, ASKS, &[]).doc("", "Lists the connections on which this node passes things on to others.").tips(VARIES),
        Command::new("cluster|shards", 2, shards, ASKS, &[]).doc("", "Lists the nodes and their slots.").tips(VARIES),
        Command::new("cluster|slots", 2, slots, ASKS, &[]).doc("", "Lists the ranges of slots and their nodes.").tips(VARIES),
        Command::new("cluster|keyslot", 3, keyslot, ASKS, &[]).doc("key", "Gives a key's hash slot."),
        Command::new("cluster|countkeysinslot", 3, countkeysinslot, WALKS, &[]).category(Category::DANGEROUS)
            .doc("slot", "Counts a slot's keys, by looking at all keys of this node."),
        Command::new("cluster|getkeysinslot", 4, getkeysinslot, WALKS, &[]).category(Category::DANGEROUS)
            .doc("slot count", "Lists a slot's keys, by looking at all keys of this node.").tips(VARIES),
        Command::new("cluster|relay", 4, relay, ASKS.union(flags!(PUBSUB | NO_SCRIPT | FAST | ALLOW_BUSY)), &[])
            .doc("channel message", "Publishes on this node alone. Nodes pass PUBLISH on with it."),
        Command::new("cluster|xtag", -5, xtag, tags::INVALIDATES.union(Flags::NO_SCRIPT), &[])
            .doc("map-version <DEL | STALE> tag [tag ...]", "Invalidates tags on this node alone. Nodes pass XTAG on with it."),
        Command::new("cluster|rules", -3, rules, flags!(ADMIN | NO_SCRIPT | LOADING | STALE | WHOLE_KEYSPACE), &[])
            .doc("version [book]", "Confirms or takes the cluster's rules. Nodes pass XRULE on with it."),
        Command::new("cluster|lessons", 3, lessons, ASKS.union(flags!(ADMIN | NO_SCRIPT)), &[])
            .doc("lessons", "Adds to what auto-protect has learned. Nodes send it ahead of the slots that they move."),
        Command::new("cluster|confirm", 4, confirm, ASKS.union(flags!(ADMIN | NO_SCRIPT | FAST | ALLOW_BUSY)), &[])
            .doc("map-version node-id", "Confirms that this node keeps to that map. Nodes serve on by it while etcd is out of reach."),
        Command::new("cluster|stamp", 2, stamp, ASKS.union(flags!(ADMIN | NO_SCRIPT | FAST | ALLOW_BUSY)), &[])
            .doc("", "Says which fixed list this node goes by, and since when. Nodes compare their lists with it.").tips(VARIES),
        Command::new("cluster|import", -6, import::import, IMPORTS, &[])
            .doc("map-version node-id attempt step [argument ...]", "Takes in slots that the map has on their way here. Nodes move keys with it."),
        Command { handler: |cx, args| ownership(cx).and_then(|_| (HELP.handler)(cx, args)), ..HELP },
    ]),
    Command::new("readonly", 1, readonly, ASKS.union(Flags::FAST), &[]).category(Category::CONNECTION)
        .doc("", "Lets a cluster's replica serve this connection's reads."),
    Command::new("readwrite", 1, readwrite, ASKS.union(Flags::FAST), &[]).category(Category::CONNECTION)
        .doc("", "Undoes READONLY."),
    Command::new("asking", 1, accept_in_cluster, Flags::FAST, &[]).category(Category::CONNECTION)
        .doc("", "Does nothing, since a slot changes hands at one instant."),
]};

pub fn member<'a>(cx: &Context<'a>) -> Outcome<&'a Member> {
    cx.server.cluster.get().map(|member| &**member).ok_or(DISABLED)
}

fn ownership<'a>(cx: &Context<'a>) -> Outcome<&'a Ownership> {
    member(cx).map(|member| &member.ownership)
}

/// A command that does the work of the one with this name must be no way around a user's permissions.
pub fn authorize_as(cx: &mut Context<'_>, name: &str, args: Args<'_>) -> Outcome {
    access::authorize(
        cx,
        cx.server.commands.find_original(name.as_bytes()).expect("a command of the table"),
        args,
    )
    .map_err(|refusal| refusal.into_error(cx))
}

fn accept_in_cluster(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    ownership(cx).and_then(|_| cx.ok())
}

fn readonly(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.session.reads_replicas = true;
    cx.ok()
}

fn readwrite(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.reads_replicas = false;
    accept_in_cluster(cx, args)
}

fn keyslot(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ownership(cx)?;
    cx.out.int(key_slot(args[2]).into());
    Ok(())
}

fn slot_number(number: i64) -> Option<Slot> {
    Slot::try_from(number).ok().filter(|slot| usize::from(*slot) < SLOTS)
}

fn countkeysinslot(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ownership(cx)?;
    let (slot, mut count) = (slot_number(integer(args[2])?).ok_or("ERR Invalid slot")?, 0);
    cx.keyspace.scan(0, usize::MAX, |key, _| count += usize::from(key_slot(key) == slot));
    cx.out.count(count);
    Ok(())
}

fn getkeysinslot(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ownership(cx)?;
    let wanted = slot_number(integer(args[2])?).zip(usize::try_from(integer(args[3])?).ok());
    let ((slot, most), mut keys) = (wanted.ok_or("ERR Invalid slot or number of keys")?, Vec::new());
    cx.keyspace.scan(0, usize::MAX, |key, _| {
        keys.extend((keys.len() < most && key_slot(key) == slot).then(|| key.to_vec()));
    });
    cx.out.bulks(keys);
    Ok(())
}

fn relay(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ownership(cx)?;
    authorize_as(cx, "publish", &[b"publish", args[2], args[3]])?;
    cx.server.subscribers.publish(&cx.worker.outbox, false, args[2], args[3]);
    member(cx)?.peers.counts.received.fetch_add(1, Relaxed);
    cx.ok()
}

/// A node that the sender has not heard of can have got its slots only from one that has, which says so here.
fn xtag(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (member, senders_version) = (member(cx)?, integer(args[2])?);
    let (how, name) = if args::choice(args[3], b"DEL", b"STALE")? {
        (Invalidation::Delete, "xtag|del")
    } else {
        (Invalidation::Stale, "xtag|stale")
    };
    authorize_as(cx, name, &[b"xtag", args[3], args[4]])?;
    tags::invalidate_here(cx, how, &args[4..])?;
    if member.ownership.is_fenced(cx.keyspace.now().monotonic_us) {
        return Err(Error::CLUSTER_DOWN);
    }
    // A replica that is asked has yet to hear of its promotion.
    if i128::from(member.ownership.view().layout.version) > i128::from(senders_version)
        || cx.server.store.is_replica()
    {
        return Err("TRYAGAIN The cluster has changed".into());
    }
    let forwarded @ Some(_) = cx.server.replication.changes.forwarded(cx.worker.permit()) else {
        return cx.ok();
    };
    let then = spreading::await_nodes(cx, Spreading::Invalidation);
    member.peers.control.0.spawn(async move { then(moves::await_forwarding(forwarded).await) });
    Ok(())
}

fn confirm(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (membership, version) = (member(cx)?.membership.get(), integer(args[2])?.cast_unsigned());
    if !membership.is_some_and(|membership| membership.confirm(&String::from_utf8_lossy(args[3]), version)) {
        return Err("ERR this node does not keep to that map".into());
    }
    cx.ok()
}

fn lessons(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    member(cx)?;
    cx.server.learn(args[2], false);
    cx.ok()
}

fn stamp(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let stamp = *member(cx)?.stamp.lock();
    cx.out.status(stamp.to_string());
    Ok(())
}

fn rules(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (member, version) = (member(cx)?, integer(args[2])?);
    let own = member.rules.book.lock().clone();
    match (&args[3..], member.membership.get()) {
        ([], Some(_)) if i128::from(own.version) < i128::from(version) => {
            return Err("TRYAGAIN This node has yet to read those rules".into());
        }
        ([], Some(_)) => {}
        ([json], None) => {
            ["xrule|set", "xrule|del"]
                .into_iter()
                .try_for_each(|name| authorize_as(cx, name, &[b"xrule", b"", b""]))?;
            let book = RuleBook::from_json(json).map_err(|_| "ERR that is no book of rules")?;
            match book.cmp(&own) {
                Ordering::Equal => {}
                Ordering::Greater => {
                    member.rules.adopt(&cx.server.replication, cx.keyspace, cx.worker.permit(), book);
                    cx.worker.refresh_settings();
                }
                Ordering::Less => {
                    member.rules.announce(&member.peers);
                    return Err("TRYAGAIN Another node has changed the rules meanwhile".into());
                }
            }
        }
        _ => return Err(Error::SYNTAX),
    }
    cx.ok()
}

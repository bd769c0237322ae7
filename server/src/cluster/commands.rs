//! `CLUSTER`, and the commands that cluster clients send on their connections.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{SLOTS, Slot, key_slot};
use herdless_store::Invalidation;

use super::Cluster;
use super::ownership::{DOWN, Ownership, View};
use super::routing::Member;
use crate::engine::args::{self, integer};
use crate::engine::{Args, Category, Command, Context, Error, Family, Flags, Outcome};
use crate::features::pubsub::Subscribers;
use crate::features::tags;

const DISABLED: Error = Error::new("ERR This instance has cluster support disabled");
const ASKS: Flags = flags!(LOADING | STALE);
const WALKS: Flags = flags!(STALE | OWN_LOCKS);
const VARIES: &str = "nondeterministic_output";
const HELP: Command = Command::help("cluster|help");

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[Family { group: "cluster", category: Category::empty(), commands: &[
    Command::container("cluster", "Describes the cluster.", &[
        Command::new("cluster|info", 2, info, ASKS, &[]).doc("", "Gives the cluster's state as this node sees it.").tips(VARIES),
        Command::new("cluster|myid", 2, myid, ASKS, &[]).doc("", "Gives this node's id."),
        Command::new("cluster|nodes", 2, nodes, ASKS, &[]).doc("", "Lists the nodes and their slots as text.").tips(VARIES),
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
        Command { handler: |cx, args| ownership(cx).and_then(|_| (HELP.handler)(cx, args)), ..HELP },
    ]),
    Command::new("readonly", 1, accept, ASKS.union(Flags::FAST), &[]).category(Category::CONNECTION)
        .doc("", "Does nothing, since there are no replicas."),
    Command::new("readwrite", 1, accept_in_cluster, ASKS.union(Flags::FAST), &[]).category(Category::CONNECTION)
        .doc("", "Does nothing, since there are no replicas."),
    Command::new("asking", 1, accept_in_cluster, Flags::FAST, &[]).category(Category::CONNECTION)
        .doc("", "Does nothing, since keys never migrate."),
]}];

fn member<'a>(cx: &Context<'a>) -> Outcome<&'a Member> {
    cx.server.part::<Cluster>().member.get().map(|member| &**member).ok_or(DISABLED)
}

fn ownership<'a>(cx: &Context<'a>) -> Outcome<&'a Ownership> {
    member(cx).map(|member| &member.ownership)
}

/// The view, and whether this node is fenced.
fn view(cx: &Context<'_>) -> Outcome<(Arc<View>, bool)> {
    ownership(cx).map(|ownership| (ownership.view(), ownership.is_fenced(cx.keyspace.now().monotonic_us)))
}

/// The view for a client to route by. A fenced node refuses, so that the client asks one that is up to date.
fn current_view(cx: &Context<'_>) -> Outcome<Arc<View>> {
    view(cx).and_then(|(view, fenced)| if fenced { Err(DOWN) } else { Ok(view) })
}

fn accept(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.ok();
    Ok(())
}

fn accept_in_cluster(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ownership(cx).and_then(|_| accept(cx, args))
}

fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let ((view, fenced), peers) = (view(cx)?, &member(cx)?.peers.counts);
    let shares = || view.map.members.iter().map(|member| member.slots.len() as u64);
    let assigned: u64 = shares().sum();
    let failed =
        view.map.member(&view.myself).filter(|_| fenced).map_or(0, |member| member.slots.len() as u64);
    let (sent, received) = (peers.sent.load(Relaxed), peers.received.load(Relaxed));
    let fields = [
        ("slots_assigned", assigned),
        ("slots_ok", assigned - failed),
        ("slots_pfail", 0),
        ("slots_fail", failed),
        ("known_nodes", shares().count() as u64),
        ("size", shares().filter(|share| *share > 0).count() as u64),
        ("current_epoch", view.map.version),
        ("my_epoch", view.map.version),
        ("my_slots_served", if fenced { 0 } else { ownership(cx)?.served_count() as u64 }),
        ("stats_messages_sent", sent),
        ("stats_messages_received", received),
        ("stats_messages_dropped", peers.dropped.load(Relaxed)),
    ];
    let state = if fenced || assigned < SLOTS as u64 { "fail" } else { "ok" };
    let lines = fields.map(|(name, value)| format!("cluster_{name}:{value}\r\n")).concat();
    cx.out.verbatim(b"txt", format!("cluster_state:{state}\r\n{lines}"));
    Ok(())
}

fn myid(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, _) = view(cx)?;
    cx.out.bulk(&view.myself.id);
    Ok(())
}

fn nodes(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let ((view, fenced), mut text) = (view(cx)?, String::new());
    let mut line = |id: &str, address: &herdless_cluster::Address, ranges: Vec<[Slot; 2]>| {
        let flags = match (id == view.myself.id, fenced) {
            (false, _) => "master",
            (true, false) => "myself,master",
            (true, true) => "myself,master,fail",
        };
        let show = |[first, last]: [Slot; 2]| {
            if first == last { format!(" {first}") } else { format!(" {first}-{last}") }
        };
        let ranges: String = ranges.into_iter().map(show).collect();
        // Nodes reach each other on the clients' port, so that stands for the bus's.
        writeln!(
            text,
            "{id} {address}@{} {flags} - 0 0 {} connected{ranges}",
            address.port, view.map.version
        )
        .expect("writing to a string");
    };
    view.map
        .members
        .iter()
        .for_each(|member| line(&member.node.id, &member.node.address, member.slots.ranges()));
    if view.map.member(&view.myself).is_none() {
        line(&view.myself.id, &view.myself.address, Vec::new());
    }
    cx.out.verbatim(b"txt", text);
    Ok(())
}

fn shards(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, out) = (current_view(cx)?, &mut *cx.out);
    out.array(view.map.members.len());
    for member in &view.map.members {
        let (bounds, address) = (member.slots.ranges().concat(), &member.node.address);
        out.map(2);
        out.bulk("slots");
        out.array(bounds.len());
        bounds.into_iter().for_each(|slot| out.int(slot.into()));
        out.bulk("nodes");
        out.array(1);
        out.map(7);
        ["id", &member.node.id].iter().for_each(|word| out.bulk(word));
        out.named_ints([("port", address.port.into())]);
        ["ip", &address.host, "endpoint", &address.host, "role", "master"]
            .iter()
            .for_each(|word| out.bulk(word));
        out.named_ints([("replication-offset", 0)]);
        ["health", "online"].iter().for_each(|word| out.bulk(word));
    }
    Ok(())
}

fn slots(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, out, mut ranges) = (current_view(cx)?, &mut *cx.out, Vec::new());
    for member in &view.map.members {
        ranges.extend(member.slots.ranges().into_iter().map(|range| (range, &member.node)));
    }
    ranges.sort_by_key(|(range, _)| *range);
    out.array(ranges.len());
    for (range, node) in ranges {
        out.array(3);
        range.into_iter().for_each(|slot| out.int(slot.into()));
        out.array(4);
        out.bulk(&node.address.host);
        out.int(node.address.port.into());
        out.bulk(&node.id);
        out.map(0);
    }
    Ok(())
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
    // This must be no way around a user's channel permissions.
    let publish = [b"publish", args[2], args[3]];
    cx.authorize(cx.server.commands.find_original(publish[0]).expect("a command of the table"), &publish)?;
    cx.server.part::<Subscribers>().publish(&cx.worker.outbox, false, args[2], args[3]);
    member(cx)?.peers.counts.received.fetch_add(1, Relaxed);
    accept(cx, args)
}

/// A node that the sender has not heard of can have got its slots only from one that has, which says so here.
fn xtag(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (view, is_fenced) = view(cx)?;
    let (senders_version, deletes) = (integer(args[2])?, args::choice(args[3], b"DEL", b"STALE")?);
    // This must be no way around a user's command permissions.
    let (how, name) =
        if deletes { (Invalidation::Delete, "xtag|del") } else { (Invalidation::Stale, "xtag|stale") };
    let spec = cx.server.commands.find_original(name.as_bytes()).expect("a command of the table");
    cx.authorize(spec, &[b"xtag", args[3], args[4]])?;
    tags::invalidate_here(cx, how, &args[4..])?;
    if is_fenced {
        return Err(DOWN);
    }
    if i128::from(view.map.version) > i128::from(senders_version) {
        return Err("TRYAGAIN The cluster has changed".into());
    }
    accept(cx, args)
}

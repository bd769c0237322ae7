//! The commands that describe the cluster, in Redis's forms. A client is told the ports of its own kind, TLS or plain.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{Profile, SLOTS, Seat, Slot, SlotSet};
use herdless_protocol::Output;

use super::member;
use crate::cluster::ownership::View;
use crate::exec::{Args, Context, Error, Outcome};

/// The view, and whether this node is fenced.
fn view(cx: &Context<'_>) -> Outcome<(Arc<View>, bool)> {
    let ownership = &member(cx)?.ownership;
    Ok((ownership.view(), ownership.is_fenced(cx.keyspace.now().monotonic_us)))
}

/// The view for a client to route by. A fenced node refuses, so that the client asks one that is up to date.
fn current_view(cx: &Context<'_>) -> Outcome<Arc<View>> {
    view(cx).and_then(|(view, fenced)| if fenced { Err(Error::CLUSTER_DOWN) } else { Ok(view) })
}

pub fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let ((view, fenced), member) = (view(cx)?, member(cx)?);
    let (layout, peers) = (&view.layout, &member.peers.counts);
    let shares = || layout.shards.iter().map(|shard| shard.slots.len() as u64);
    let replicas = || layout.shards.iter().flat_map(|shard| &shard.replicas);
    let assigned: u64 = shares().sum();
    let failed = (member.failed_slots() as u64).min(assigned);
    let fields = [
        ("slots_assigned", assigned),
        ("slots_ok", assigned - failed),
        ("slots_pfail", 0),
        ("slots_fail", failed),
        ("known_nodes", layout.seats().count() as u64),
        ("size", shares().filter(|share| *share > 0).count() as u64),
        ("current_epoch", layout.version),
        ("my_epoch", layout.version),
        ("my_slots_served", if fenced { 0 } else { member.ownership.served_count() as u64 }),
        ("slots_moving", layout.moves.iter().map(|planned| planned.slots.len() as u64).sum()),
        ("replicas", replicas().count() as u64),
        ("replicas_in_sync", replicas().filter(|replica| replica.in_sync).count() as u64),
        ("etcd_reachable", member.reaches_etcd().into()),
        ("stats_messages_sent", peers.sent.load(Relaxed)),
        ("stats_messages_received", peers.received.load(Relaxed)),
        ("stats_messages_dropped", peers.dropped.load(Relaxed)),
        ("stats_keys_sent", member.moved.keys_sent.load(Relaxed)),
        ("stats_moves_failed", member.moved.failures.load(Relaxed)),
    ];
    let state = if fenced || assigned - failed < SLOTS as u64 { "fail" } else { "ok" };
    let lines = fields.map(|(name, value)| format!("cluster_{name}:{value}\r\n")).concat();
    cx.out.verbatim(b"txt", format!("cluster_state:{state}\r\n{lines}"));
    Ok(())
}

pub fn myid(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, _) = view(cx)?;
    cx.out.bulk(&view.myself.id);
    Ok(())
}

pub fn nodes(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let ((view, fenced), is_tls) = (view(cx)?, cx.session.client.endpoints.is_tls);
    let (layout, none) = (&view.layout, SlotSet::default());
    let line = |seat: &Seat, primary: Option<&Seat>, slots: &SlotSet| {
        let (id, address, is_myself) = (&seat.node.id, seat.address(is_tls), seat.node.id == view.myself.id);
        let (role, primary) = primary.map_or(("master", "-"), |primary| ("slave", &primary.node.id));
        let flags =
            [if is_myself { "myself," } else { "" }, role, if is_myself && fenced { ",fail" } else { "" }]
                .concat();
        let show = |[first, last]: [Slot; 2]| {
            if first == last { format!(" {first}") } else { format!(" {first}-{last}") }
        };
        let ranges: String = slots.ranges().into_iter().map(show).collect();
        // Nodes reach each other on the clients' port, so that stands for the bus's.
        format!(
            "{id} {address}@{} {flags} {primary} 0 0 {} connected{ranges}\n",
            address.port, layout.version
        )
    };
    let mut text = String::new();
    for shard in &layout.shards {
        text += &line(&shard.primary, None, &shard.slots);
        text.extend(shard.replicas.iter().map(|replica| line(&replica.seat, Some(&shard.primary), &none)));
    }
    text.extend(layout.spares.iter().map(|spare| line(spare, None, &none)));
    if layout.seat(&view.myself.id).is_none() {
        text += &line(&Seat { node: view.myself.clone(), profile: Profile::default() }, None, &none);
    }
    cx.out.verbatim(b"txt", text);
    Ok(())
}

/// A spare is a shard with no slots, as an empty primary is in Redis.
pub fn shards(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, out) = (current_view(cx)?, &mut *cx.out);
    let begin_shard = |out: &mut Output, bounds: Vec<Slot>, nodes: usize| {
        out.map(2);
        out.bulk("slots");
        out.array(bounds.len());
        bounds.into_iter().for_each(|slot| out.int(slot.into()));
        out.bulk("nodes");
        out.array(nodes);
    };
    out.array(view.layout.shards.len() + view.layout.spares.len());
    for shard in &view.layout.shards {
        begin_shard(out, shard.slots.ranges().concat(), 1 + shard.replicas.len());
        describe(out, &shard.primary, "master", "online");
        for replica in &shard.replicas {
            describe(out, &replica.seat, "replica", if replica.in_sync { "online" } else { "loading" });
        }
    }
    for spare in &view.layout.spares {
        begin_shard(out, Vec::new(), 1);
        describe(out, spare, "master", "online");
    }
    Ok(())
}

fn describe(out: &mut Output, seat: &Seat, role: &str, health: &str) {
    let (address, tls_port) = (&seat.node.address, seat.profile.tls_port);
    let ports = [("port", Some(address.port).filter(|port| Some(*port) != tls_port)), ("tls-port", tls_port)];
    let ports: Vec<_> = ports.into_iter().filter_map(|(name, port)| Some((name, i64::from(port?)))).collect();
    out.map(6 + ports.len());
    ["id", &seat.node.id].iter().for_each(|word| out.bulk(word));
    out.named_ints(ports);
    ["ip", &address.host, "endpoint", &address.host, "role", role].iter().for_each(|word| out.bulk(word));
    out.named_ints([("replication-offset", 0)]);
    ["health", health].iter().for_each(|word| out.bulk(word));
}

/// As in Redis, a replica is listed only once it has the keys.
pub fn slots(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, is_tls, mut ranges) = (current_view(cx)?, cx.session.client.endpoints.is_tls, Vec::new());
    for shard in &view.layout.shards {
        ranges.extend(shard.slots.ranges().into_iter().map(|range| (range, shard)));
    }
    ranges.sort_by_key(|(range, _)| *range);
    let out = &mut *cx.out;
    out.array(ranges.len());
    for (range, shard) in ranges {
        let replicas = shard.replicas.iter().filter(|replica| replica.in_sync).map(|replica| &replica.seat);
        out.array(3 + replicas.clone().count());
        range.into_iter().for_each(|slot| out.int(slot.into()));
        for seat in [&shard.primary].into_iter().chain(replicas) {
            let address = seat.address(is_tls);
            out.array(4);
            out.bulk(&address.host);
            out.int(address.port.into());
            out.bulk(&seat.node.id);
            out.map(0);
        }
    }
    Ok(())
}

//! The commands that describe the cluster, in Redis's forms. A client is told the ports of its own kind, TLS or plain.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use herdless_cluster::{Profile, SLOTS, Seat, Slot};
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

pub fn myshardid(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, _) = view(cx)?;
    cx.out.bulk(
        &view.layout.followed_by(&view.myself).map_or(&view.myself, |(shard, _)| &shard.primary.node).id,
    );
    Ok(())
}

/// A node in the form of `CLUSTER NODES`.
fn line(cx: &Context<'_>, (view, fenced): &(Arc<View>, bool), seat: &Seat, primary: Option<&Seat>) -> String {
    let (id, address) = (&seat.node.id, seat.address(cx.session.client.endpoints.is_tls));
    let (role, primary) = primary.map_or(("master", "-"), |primary| ("slave", &primary.node.id));
    let is_myself = *id == view.myself.id;
    let flags =
        [if is_myself { "myself," } else { "" }, role, if is_myself && *fenced { ",fail" } else { "" }]
            .concat();
    let show = |[first, last]: [Slot; 2]| {
        if first == last { format!(" {first}") } else { format!(" {first}-{last}") }
    };
    let ranges: String =
        view.layout.led_by(&seat.node).iter().flat_map(|shard| shard.slots.ranges()).map(show).collect();
    // Nodes reach each other on the clients' port, so that stands for the bus's.
    format!("{id} {address}@{} {flags} {primary} 0 0 {} connected{ranges}", address.port, view.layout.version)
}

pub fn nodes(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let seen = view(cx)?;
    let (View { layout, myself, .. }, mut text) = (&*seen.0, String::new());
    let mut add = |seat: &Seat, primary: Option<&Seat>| text += &(line(cx, &seen, seat, primary) + "\n");
    for shard in &layout.shards {
        add(&shard.primary, None);
        shard.replicas.iter().for_each(|replica| add(&replica.seat, Some(&shard.primary)));
    }
    layout.spares.iter().for_each(|spare| add(spare, None));
    if layout.seat(&myself.id).is_none() {
        add(&Seat { node: myself.clone(), profile: Profile::default() }, None);
    }
    cx.out.verbatim(b"txt", text);
    Ok(())
}

pub fn replicas(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let seen = view(cx)?;
    let (layout, id) = (&seen.0.layout, String::from_utf8_lossy(args[2]));
    let seat = layout.seat(&id).ok_or_else(|| Error::quoting("ERR Unknown node ", args[2], ""))?;
    if layout.followed_by(&seat.node).is_some() {
        return Err("ERR The specified node is not a master".into());
    }
    let replicas = layout.led_by(&seat.node).into_iter().flat_map(|shard| &shard.replicas);
    let lines = Vec::from_iter(replicas.map(|replica| line(cx, &seen, &replica.seat, Some(seat))));
    cx.out.bulks(lines);
    Ok(())
}

/// What comes from other nodes arrives as from clients, and is in `CLIENT LIST`.
pub fn links(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let links = member(cx)?.peers.links();
    cx.out.array_of(links, |out, link| {
        let (events, queued) = (if link.queued_bytes > 0 { "rw" } else { "r" }, link.queued_bytes as i64);
        out.map(6);
        ["direction", "to", "node", &link.node].iter().for_each(|word| out.bulk(word));
        out.named("create-time").int(link.opened_unix_ms);
        out.named("events").bulk(events);
        out.named_ints([("send-buffer-allocated", queued), ("send-buffer-used", queued)]);
    });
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

//! Publishing and subscribing.

use herdless_store::Glob;

use crate::exec::{
    Args, Category, Command, Context, Error, Family, Flags, KeySpec, Origin, Outcome, delivery,
};
use crate::shared::subscribers::Topic;
use crate::shared::subscribers::Topic::*;

const LEAVES: Flags = flags!(PUBSUB | NO_SCRIPT | LOADING | STALE | WHILE_SUBSCRIBED | ALWAYS_REPLIES);
const JOINS: Flags = LEAVES.union(Flags::DENY_OOM);
const ASKS: Flags = flags!(PUBSUB | LOADING | STALE);
const SENDS: Flags = ASKS.union(flags!(FAST | MAY_REPLICATE));
const SHARD_CHANNELS: &[KeySpec] = &[key!(1 to -1 by 1: NOT_KEY)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "pubsub", category: Category::empty(), commands: &[
    Command::new("subscribe", -2, |cx, args| subscribe(cx, args, Channel), JOINS, &[])
        .doc("channel [channel ...]", "Listens to channels."),
    Command::new("psubscribe", -2, |cx, args| subscribe(cx, args, Pattern), JOINS, &[])
        .doc("pattern [pattern ...]", "Listens to the channels that match patterns."),
    Command::new("ssubscribe", -2, |cx, args| subscribe(cx, args, ShardChannel), JOINS, SHARD_CHANNELS)
        .doc("shardchannel [shardchannel ...]", "Listens to shard channels."),
    Command::new("unsubscribe", -1, |cx, args| unsubscribe(cx, args, Channel), LEAVES, &[])
        .doc("[channel ...]", "Stops listening to some channels, or to all."),
    Command::new("punsubscribe", -1, |cx, args| unsubscribe(cx, args, Pattern), LEAVES, &[])
        .doc("[pattern ...]", "Stops listening to some patterns, or to all."),
    Command::new("sunsubscribe", -1, |cx, args| unsubscribe(cx, args, ShardChannel), LEAVES, SHARD_CHANNELS)
        .doc("[shardchannel ...]", "Stops listening to some shard channels, or to all."),
    Command::new("publish", 3, |cx, args| publish(cx, args, false), SENDS, &[])
        .doc("channel message", "Sends a message, and counts its receivers on this server."),
    Command::new("spublish", 3, |cx, args| publish(cx, args, true), SENDS, &[key!(1: NOT_KEY)])
        .doc("shardchannel message", "Sends a message to a shard channel."),
    Command::container("pubsub", "Shows who is listening.", &[
        Command::new("pubsub|channels", -2, |cx, args| channels(cx, args, Channel), ASKS, &[])
            .doc("[pattern]", "Lists the channels that have listeners."),
        Command::new("pubsub|shardchannels", -2, |cx, args| channels(cx, args, ShardChannel), ASKS, &[])
            .doc("[pattern]", "Lists the shard channels that have listeners."),
        Command::new("pubsub|numsub", -2, |cx, args| numsub(cx, args, Channel), ASKS, &[])
            .doc("[channel ...]", "Counts the listeners of channels."),
        Command::new("pubsub|shardnumsub", -2, |cx, args| numsub(cx, args, ShardChannel), ASKS, &[])
            .doc("[shardchannel ...]", "Counts the listeners of shard channels."),
        Command::new("pubsub|numpat", 2, numpat, ASKS, &[]).doc("", "Counts the patterns that have listeners."),
        Command::help("pubsub|help"),
    ]),
]};

fn subscribe(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    if topic == ShardChannel && cx.origin == Origin::Transaction {
        return Err("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client".into());
    }
    let compile = |name: &&[u8]| (topic == Pattern).then(|| Glob::new(name)).transpose();
    let patterns = args[1..].iter().map(compile).collect::<Result<Vec<_>, _>>()?;
    for (name, pattern) in args[1..].iter().zip(patterns) {
        cx.session.subscriptions[topic as usize].insert(Box::from(*name));
        cx.server.subscribers.subscribe(&cx.session.client, topic, name, pattern);
        delivery::confirm_subscription(cx, topic, "subscribe", Some(name));
    }
    Ok(())
}

fn unsubscribe(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    let names: Vec<Box<[u8]>> = match &args[1..] {
        [] => cx.session.subscriptions[topic as usize].iter().cloned().collect(),
        names => names.iter().map(|name| Box::from(*name)).collect(),
    };
    names.iter().for_each(|name| cx.server.subscribers.remove(cx.session.client.id, topic, name));
    if cx.origin == Origin::Client {
        // Messages that were counted as received come before the confirmation.
        delivery::deliver_mail(cx);
    }
    if names.is_empty() {
        delivery::confirm_subscription(cx, topic, "unsubscribe", None);
    }
    for name in names {
        cx.session.subscriptions[topic as usize].remove(&name);
        delivery::confirm_subscription(cx, topic, "unsubscribe", Some(&name));
    }
    Ok(())
}

fn publish(cx: &mut Context<'_>, args: Args<'_>, sharded: bool) -> Outcome {
    cx.out.count(cx.server.subscribers.publish(&cx.worker.outbox, sharded, args[1], args[2]));
    let name = if sharded { "spublish" } else { "publish" };
    match cx.server.cluster.get() {
        Some(member) if !sharded => member.peers.publish(args[1], args[2]),
        _ => herdless_store::journal::record_command(cx.keyspace, name, &args[1..], [].into_iter()),
    }
    Ok(())
}

fn channels(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    let pattern = Glob::new(args.get(2).copied().unwrap_or(b"*"))?;
    let mut names = cx.server.subscribers.names(topic);
    names.retain(|name| pattern.matches(name));
    cx.out.bulks(names);
    Ok(())
}

fn numsub(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    cx.out.array(2 * (args.len() - 2));
    for name in &args[2..] {
        cx.out.bulk(name);
        cx.out.count(cx.server.subscribers.subscriber_count(topic, name));
    }
    Ok(())
}

fn numpat(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.out.count(cx.server.subscribers.name_count(Pattern));
    Ok(())
}

//! Publishing and subscribing.

pub use super::subscribers::Subscribers;
use crate::exec::Context;

/// The three things that a client can subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Topic; 3] = [Topic::Channel, Topic::Pattern, Topic::ShardChannel];
}

/// Tells the client of a change in its subscriptions. `verb` is `subscribe` or `unsubscribe`.
pub fn confirm_subscription(cx: &mut Context<'_>, topic: Topic, verb: &str, name: Option<&[u8]>) {
    let [channels, patterns, shard_channels] = cx.session.subscriptions.each_ref().map(|names| names.len());
    cx.out.push(3);
    cx.out.bulk(["", "p", "s"][topic as usize].to_owned() + verb);
    cx.out.bulk_or_nil(name);
    cx.out.count(if topic == Topic::ShardChannel { shard_channels } else { channels + patterns });
}

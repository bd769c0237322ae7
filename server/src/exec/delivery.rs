//! A connection's side of mail, and of closing.

use super::wait::{self, Awaited, fill, lease, replicas, spreading};
use super::{Context, Error, routing};
use crate::shared::client::{Mail, Rerun};
use crate::shared::subscribers::Topic;

/// Writes out or acts on what other connections have posted to this one.
pub fn deliver_mail(cx: &mut Context<'_>) {
    for mail in cx.session.client.take_mail() {
        // A RESP2 client can tell a push from a reply only while it is subscribed.
        let takes_pushes = cx.out.is_resp3() || cx.session.is_subscriber();
        match mail {
            Mail::Message(items, encoded) if takes_pushes => {
                cx.out.push(items);
                cx.out.raw_shared(encoded);
            }
            Mail::Invalidate(keys) if takes_pushes => write_invalidation(cx, keys),
            Mail::RedirectBroken(target) if cx.out.is_resp3() => {
                cx.out.push(2);
                cx.out.bulk("tracking-redir-broken");
                cx.out.int(target as i64);
            }
            Mail::Monitor(line) if cx.session.monitor => cx.out.status(line),
            Mail::Answer(answer, tags) => match cx.session.end_wait() {
                Some(Awaited::Load(wait)) => lease::write_answer(cx, wait, answer, &tags),
                Some(Awaited::Fill(wait)) => fill::take_answer(cx, *wait, answer, false),
                _ => {}
            },
            Mail::Unblocked(rerun) => write_unblocked(cx, &rerun.lock()),
            Mail::Interrupted(reply) => write_unblocked(cx, &Rerun { reply, has_written: false }),
            Mail::EndWait(error) => replicas::end_wait(cx, error.map(Error::new).as_ref()),
            Mail::Spread(outcome) => spreading::write_outcome(cx, outcome),
            Mail::Reroute => leave_lost_channels(cx),
            Mail::Demoted => wait::end_for_new_primary(cx),
            Mail::Dismiss => cx.session.closing = true,
            Mail::Kill => (cx.session.closing, cx.session.killed) = (true, true),
            Mail::Message(..)
            | Mail::Invalidate(_)
            | Mail::RedirectBroken(_)
            | Mail::Monitor(_)
            | Mail::Wake => {}
        }
    }
}

/// What a turn does before it runs commands.
#[inline(never)]
pub fn attend(cx: &mut Context<'_>) {
    deliver_mail(cx);
    wait::review(cx);
    // The review may have mailed the answer.
    if cx.session.client.has_mail() {
        deliver_mail(cx);
    }
    cx.worker.leave(cx.keyspace);
}

fn write_unblocked(cx: &mut Context<'_>, rerun: &Rerun) {
    let start = cx.out.len();
    cx.session.wait.take_if(|_| !rerun.reply.is_empty());
    cx.out.raw(&rerun.reply);
    if rerun.has_written {
        replicas::hold_reply(cx, start);
    }
}

/// Tells the client of a change in its subscriptions. `verb` is `subscribe` or `unsubscribe`.
pub fn confirm_subscription(cx: &mut Context<'_>, topic: Topic, verb: &str, name: Option<&[u8]>) {
    let [channels, patterns, shard_channels] = cx.session.subscriptions.each_ref().map(|names| names.len());
    cx.out.push(3);
    cx.out.bulk(["", "p", "s"][topic as usize].to_owned() + verb);
    cx.out.bulk_or_nil(name);
    cx.out.count(if topic == Topic::ShardChannel { shard_channels } else { channels + patterns });
}

fn write_invalidation(cx: &mut Context<'_>, keys: Option<Vec<Box<[u8]>>>) {
    let start: &[&str] =
        if cx.out.is_resp3() { &["invalidate"] } else { &["message", "__redis__:invalidate"] };
    let before = cx.out.len();
    cx.out.push(start.len() + 1);
    start.iter().for_each(|item| cx.out.bulk(item));
    match keys {
        Some(keys) => cx.out.bulks(keys),
        None => cx.out.nil(),
    }
    cx.session.invalidation_bytes += cx.out.len() - before;
}

/// Gives up the shard channels that this node no longer serves.
#[cold]
fn leave_lost_channels(cx: &mut Context<'_>) {
    let channels = cx.session.subscriptions[Topic::ShardChannel as usize].iter();
    let lost: Vec<_> = channels.filter(|name| routing::route_again(cx, name).is_err()).cloned().collect();
    for name in lost {
        cx.server.subscribers.remove(cx.session.client.id, Topic::ShardChannel, &name);
        cx.session.subscriptions[Topic::ShardChannel as usize].remove(&name);
        confirm_subscription(cx, Topic::ShardChannel, "unsubscribe", Some(&name));
    }
}

/// Removes every trace of a closed connection. False while a script is busy: ask again later.
pub fn disconnect(cx: &mut Context<'_>) -> bool {
    let entered = cx.worker.enter(cx.keyspace);
    if entered {
        wait::abandon(cx);
        if cx.session.has_bound_leases {
            cx.keyspace.lapse_bound_leases(cx.session.client.id);
        }
        cx.clear_session();
        cx.server.clients.remove(cx.session.client.id);
    }
    cx.worker.leave(cx.keyspace);
    entered
}

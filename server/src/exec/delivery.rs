//! A connection's side of mail, of pauses that end, and of closing.

use super::wait::{Pause, blocking, lease as waiting, replicas as confirmation, spreading};
use super::{Context, Flags, Outcome, routing};
use crate::shared::client::Mail;
use crate::shared::replication_flags::ReplicationFlags;
use crate::shared::topics::{Subscribers, Topic};
use crate::shared::{replication_flags as standing, topics as pubsub};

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
            Mail::Answer(answer, tags) => {
                if let Some(Pause::Wait(wait)) = cx.session.resume() {
                    waiting::write_answer(cx, wait, answer, &tags);
                }
            }
            Mail::Unblocked(reply) => {
                let reply = reply.lock();
                if !reply.is_empty() {
                    write_unblocked(cx, &reply);
                }
            }
            Mail::Interrupted(reply) => {
                cx.session.resume();
                cx.out.raw(&reply);
            }
            Mail::Acknowledged => blocking::end_wait_if_met(cx),
            Mail::Dismiss => cx.session.closing = true,
            Mail::KeyExpired => blocking::look_again(cx),
            Mail::Resume if matches!(cx.session.pause, Some(Pause::Postponed)) => drop(cx.session.resume()),
            Mail::Spread(outcome) => spreading::write_outcome(cx, outcome),
            Mail::Reroute => reroute(cx),
            Mail::Kill => (cx.session.closing, cx.session.killed) = (true, true),
            Mail::Message(..)
            | Mail::Invalidate(_)
            | Mail::RedirectBroken(_)
            | Mail::Monitor(_)
            | Mail::Fed
            | Mail::Resume => {}
        }
    }
}

fn is_in_a_write(cx: &Context<'_>) -> bool {
    cx.session.last_command.is_some_and(|id| cx.server.commands.get(id).flags.contains(Flags::WRITE))
}

fn write_unblocked(cx: &mut Context<'_>, reply: &[u8]) {
    let start = cx.out.len();
    cx.session.resume();
    cx.out.raw(reply);
    if cx.server.flags.has(ReplicationFlags::AWAITS_REPLICAS) && is_in_a_write(cx) && !reply.starts_with(b"-")
    {
        confirmation::hold_reply(cx, start);
    }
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

/// Gives up what this node no longer serves: shard channels, and the key of a pause.
#[cold]
fn reroute(cx: &mut Context<'_>) {
    let channels = cx.session.subscriptions[Topic::ShardChannel as usize].iter();
    let lost: Vec<_> = channels.filter(|name| routing::route_again(cx, name).is_err()).cloned().collect();
    for name in lost {
        cx.server.part::<Subscribers>().remove(cx.session.client.id, Topic::ShardChannel, &name);
        cx.session.subscriptions[Topic::ShardChannel as usize].remove(&name);
        pubsub::confirm_subscription(cx, Topic::ShardChannel, "unsubscribe", Some(&name));
    }
    if route_pause(cx).is_err() {
        interrupt_pause(cx);
    }
}

fn route_pause(cx: &Context<'_>) -> Outcome {
    match &cx.session.pause {
        Some(Pause::Wait(wait)) => {
            routing::route_again(cx, &wait.key).and_then(|()| standing::check_is_primary(cx))
        }
        Some(Pause::Blocked) => {
            let blocked = cx.session.client.blocked.lock().clone();
            let key = blocked.as_ref().and_then(|blocked| blocked.first_key());
            key.map_or(Ok(()), |key| routing::route_again(cx, key))?;
            if is_in_a_write(cx) { standing::check_is_primary(cx) } else { Ok(()) }
        }
        Some(Pause::Postponed | Pause::Spreading(_)) | None => Ok(()),
    }
}

/// Answers the paused command, or has the answer mailed. False while a script is busy.
fn interrupt_pause(cx: &mut Context<'_>) -> bool {
    let entered = cx.worker.enter(cx.keyspace);
    match &cx.session.pause {
        _ if !entered => cx.session.deadline_us = Some(0),
        Some(Pause::Wait(_)) => waiting::stop_waiting(cx),
        Some(Pause::Blocked) => {
            blocking::interrupt_blocked(cx, &cx.session.client.clone(), route_pause(cx).err().as_ref());
        }
        Some(Pause::Postponed) => drop(cx.session.resume()),
        Some(Pause::Spreading(_)) | None => {}
    }
    entered
}

/// Ends a pause whose time is up or that another command has overtaken.
/// While a script is busy, the pause stays, and is to be ended again later.
pub fn end_pause(cx: &mut Context<'_>) {
    if interrupt_pause(cx) {
        deliver_mail(cx);
    }
    cx.worker.leave(cx.keyspace);
}

/// Removes every trace of a closed connection. False while a script is busy: ask again later.
pub fn disconnect(cx: &mut Context<'_>) -> bool {
    let entered = cx.worker.enter(cx.keyspace);
    if entered {
        match &cx.session.pause {
            Some(Pause::Wait(_)) => waiting::abandon_wait(cx),
            Some(Pause::Blocked) => drop(blocking::interrupt_blocked(cx, &cx.session.client.clone(), None)),
            Some(Pause::Postponed | Pause::Spreading(_)) | None => {}
        }
        if cx.session.has_bound_leases {
            cx.keyspace.lapse_bound_leases(cx.session.client.id);
        }
        cx.clear_session();
        cx.server.clients.remove(cx.session.client.id);
    }
    cx.worker.leave(cx.keyspace);
    entered
}

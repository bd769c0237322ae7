//! An `XTAG` or `XRULE` in a cluster: its connection waits for the other nodes, while its worker serves the rest.

use super::{Pause, Spreading, replicas as confirmation};
use crate::exec::routing::Spread;
use crate::exec::session::Replies;
use crate::exec::{Context, Origin};
use crate::shared::client::Mail;
use crate::shared::outbox::Outbox;
use crate::shared::replication_flags::ReplicationFlags;

/// Has the reply wait until the result is called. In a transaction or script it cannot wait, and is given at once.
pub fn await_nodes(cx: &mut Context<'_>, what: Spreading) -> Spread {
    if cx.origin != Origin::Client || cx.session.replies != Replies::On {
        write_success(cx, what);
        return Box::new(move |outcome| {
            if let Err(cause) = outcome {
                tracing::warn!(
                    cause,
                    "an {} that nobody waited for may not have reached every node",
                    name(what)
                );
            }
        });
    }
    cx.session.pause = Some(Pause::Spreading(what));
    let (inboxes, client) = (cx.server.inboxes.clone(), cx.session.client.clone());
    Box::new(move |outcome| Outbox::new(inboxes, None).post(&client, Mail::Spread(outcome)))
}

fn name(what: Spreading) -> &'static str {
    if matches!(what, Spreading::Invalidation) { "XTAG" } else { "XRULE" }
}

fn write_success(cx: &mut Context<'_>, what: Spreading) {
    match what {
        Spreading::Invalidation | Spreading::Rule => cx.out.ok(),
        Spreading::RuleRemoval { was_there } => cx.out.flag(was_there),
    }
}

/// Ends the wait, given why the command may not have reached every node.
pub fn write_outcome(cx: &mut Context<'_>, outcome: Result<(), String>) {
    let (Some(Pause::Spreading(what)), start) = (cx.session.resume(), cx.out.len()) else { return };
    if let Err(cause) = outcome {
        let refusal =
            format!("TRYAGAIN Repeat this {}, which may not have reached every node: {cause}", name(what));
        return cx.reply_error(&refusal.into());
    }
    write_success(cx, what);
    if matches!(what, Spreading::Invalidation) && cx.server.flags.has(ReplicationFlags::AWAITS_REPLICAS) {
        confirmation::hold_reply(cx, start);
    }
}

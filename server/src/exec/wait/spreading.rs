//! An `XTAG` or `XRULE` in a cluster: its connection waits for the other nodes, while its worker serves the rest.

use super::{Awaited, replicas};
use crate::exec::session::Replies;
use crate::exec::{Context, Origin};
use crate::shared::client::Mail;
use crate::shared::outbox::Outbox;

#[derive(Clone, Copy)]
pub enum Spreading {
    Invalidation,
    Rule,
    RuleRemoval { was_there: bool },
}

/// Has the reply wait until the result is told that all other nodes have done it, or why one may not have.
/// In a transaction or script it cannot wait, and is given at once.
pub fn await_nodes(cx: &mut Context<'_>, what: Spreading) -> impl FnOnce(Result<(), String>) + Send + use<> {
    let waits = cx.origin == Origin::Client && cx.session.replies == Replies::On;
    if waits {
        cx.session.begin_wait(Awaited::Nodes(what), None)
    } else {
        write_success(cx, what)
    }
    let (inboxes, client) = (cx.server.inboxes.clone(), cx.session.client.clone());
    move |outcome| match outcome {
        _ if waits => Outbox::new(inboxes, None).post(&client, Mail::Spread(outcome)),
        Err(cause) => {
            tracing::warn!(cause, "an {} that nobody waited for may not have reached every node", name(what))
        }
        Ok(()) => {}
    }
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
    let (Some(Awaited::Nodes(what)), start) = (cx.session.end_wait(), cx.out.len()) else { return };
    if let Err(cause) = outcome {
        let refusal =
            format!("TRYAGAIN Repeat this {}, which may not have reached every node: {cause}", name(what));
        return cx.reply_error(&refusal.into());
    }
    write_success(cx, what);
    if matches!(what, Spreading::Invalidation) {
        replicas::hold_reply(cx, start);
    }
}

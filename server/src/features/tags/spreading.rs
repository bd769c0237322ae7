//! An `XTAG` in a cluster: its connection waits for the other nodes, while its worker serves the rest.

use crate::clients::client::Mail;
use crate::clients::outbox::Outbox;
use crate::clients::pause::Pause;
use crate::clients::session::Replies;
use crate::engine::routing::Router;
use crate::engine::{Args, Context, Origin, Outcome};

pub(super) fn check_may_wait(cx: &Context<'_>) -> Outcome {
    if cx.origin == Origin::Client {
        Ok(())
    } else {
        Err("ERR in cluster mode, XTAG waits for the other nodes, so it cannot be in a transaction or script"
            .into())
    }
}

/// `words` are those after `XTAG`.
pub(super) fn spread(cx: &mut Context<'_>, router: &dyn Router, words: Args<'_>) {
    let waiting = (cx.session.replies == Replies::On).then(|| cx.session.client.clone());
    if waiting.is_some() {
        cx.session.pause = Some(Pause::Spreading);
    }
    let inboxes = cx.server.inboxes.clone();
    let answer = move |outcome| {
        if let Some(client) = waiting {
            Outbox::new(inboxes, None).post(&client, Mail::Spread(outcome));
        }
    };
    router.spread_invalidation(words, cx.keyspace.now().monotonic_us, Box::new(answer));
}

/// Ends the wait, given why the invalidation may not have reached every node.
pub fn write_outcome(cx: &mut Context<'_>, outcome: Result<(), String>) {
    cx.session.resume();
    match outcome {
        Ok(()) => cx.out.ok(),
        Err(cause) => cx.reply_error(
            &format!("TRYAGAIN Repeat this XTAG, which may not have reached every node: {cause}").into(),
        ),
    }
}

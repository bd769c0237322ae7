//! From the store's write path to the journal. A thread gathers a command's records by itself, and adds them as one
//! frame before it lets go of their keys, so the journal has the order in which the changes were seen.

use herdless_store::Mutation;

use super::Replication;
use super::journal::encode;
use super::primary::history::{Source, random_id};
use crate::exec::Server;
use crate::shared::outbox::Outbox;

/// A larger buffer is not kept for the next command.
const MAX_SPARE_BYTES: usize = 1 << 20;

pub fn journal(_: &Server, outbox: &Outbox, mutation: Mutation<'_>) {
    encode::mutation(&mut outbox.journal.borrow_mut(), mutation);
}

pub fn seal_journal(server: &Server, outbox: &Outbox, is_whole: bool) {
    let (mut body, mut history) = (outbox.journal.borrow_mut(), Replication::of(server).history.lock());
    if is_whole {
        history.write_frame(&body);
        history.changed_through = history.backlog.end();
        history.wake_readers(outbox);
    } else if history.source == Source::Own {
        tracing::error!("a command ended before it was journalled, so all replicas must sync anew");
        let end = history.backlog.end();
        history.restart((random_id(), end), Source::Own, outbox);
    }
    drop(history);
    body.clear();
    body.shrink_to(MAX_SPARE_BYTES);
}

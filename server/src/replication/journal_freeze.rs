//! Leaving the journal and the role to the next process, at a take-over or a clean stop.

use std::sync::Arc;

use super::journal::{Farewell, encode};
use super::primary::acks::Need;
use super::primary::feed::Subscription;
use super::primary::history::{Purpose, Source};
use super::{Replication, saved_journal};
use crate::config::replication::Address;
use crate::shared::keyspace_lock::Permit;
use crate::shared::outbox::Outbox;
use crate::shared::replication_flags::ReplicationFlags;

pub fn subscribe(replication: &Arc<Replication>) -> Subscription {
    let address = Address { host: "localhost".into(), port: replication.shared.settings().port };
    Subscription::new(replication, Purpose::Successor, (None, address), None)
}

/// While this is held, the journal stands still and no connection is accepted. Dropping it undoes that.
pub struct JournalFreeze<'a> {
    replication: &'a Replication,
    /// What to go back to.
    source: Option<Source>,
    farewell: Vec<u8>,
}

impl<'a> JournalFreeze<'a> {
    pub fn begin(replication: &'a Replication, _: &'a Permit) -> Result<JournalFreeze<'a>, &'static str> {
        let last_token = replication.shared.store.last_token();
        let outbox = replication.shared.outbox();
        let (role, mut history) = (replication.role.lock(), replication.history.lock());
        if role.failover.is_some() {
            return Err("a FAILOVER is under way");
        }
        // Replies that wait for replicas are still to be sent from here.
        history.ask_for_acks(&outbox);
        let keeps_journal = history.replicas().next().is_some() || history.source == Source::Relayed;
        let (primary, foreign, mut body) = (role.primary.clone(), role.foreign.clone(), Vec::new());
        encode::farewell(&mut body, &Farewell { last_token, keeps_journal, primary, foreign });
        replication.shared.flags.set(ReplicationFlags::HANDING_OVER, true);
        let source = Some(std::mem::replace(&mut history.source, Source::Frozen));
        Ok(JournalFreeze { replication, source, farewell: [&encode::frame_head(&body), &*body].concat() })
    }

    /// The frame that is to follow the journal.
    pub fn farewell(&self) -> &[u8] {
        &self.farewell
    }

    /// The journal as it stands, for the last dump.
    pub fn saved_journal(&self) -> Option<Vec<u8>> {
        let (role, history) = (self.replication.role.lock(), self.replication.history.lock());
        let has_position = self.source != Some(Source::Nothing) || role.foreign.is_some();
        saved_journal::encode(&history, role.foreign.as_ref()).filter(|_| has_position)
    }

    pub fn make_final(mut self) {
        self.source = None;
        self.replication.role.cancel_link();
    }
}

impl Drop for JournalFreeze<'_> {
    fn drop(&mut self) {
        if let Some(source) = self.source {
            self.replication.history.lock().source = source;
            self.replication.shared.flags.set(ReplicationFlags::HANDING_OVER, false);
        }
    }
}

/// Sends the replicas on to the new process, once no reply here can be waiting for them.
pub fn release_replicas(replication: &Replication, outbox: &Outbox) {
    let mut history = replication.history.lock();
    let quorum = history.await_writes(Need::All, outbox);
    if history.is_met(&quorum) && history.waiters.is_empty() {
        history.drop_readers(|_| Some("this process is about to end"));
    }
}

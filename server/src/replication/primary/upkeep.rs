//! What time makes due: pulses, replicas that have gone quiet or fallen behind, and a journal that nobody reads.

use bytes::Bytes;

use super::history::{History, Piece, Purpose, Source, Stage, TOO_FAR_BEHIND};
use crate::platform::text::random_id;
use crate::replication::journal::encode;
use crate::shared::Shared;
use crate::shared::outbox::Outbox;

const PULSE_INTERVAL_US: u64 = 1_000_000;

pub fn tick(history: &mut History, shared: &Shared, outbox: &Outbox) {
    let (now_us, last_token) = (shared.clock.monotonic_us(), shared.store.last_token());
    if now_us.saturating_sub(history.pulsed_us) >= PULSE_INTERVAL_US {
        history.pulsed_us = now_us;
        let version = shared.advice.with(|watcher| watcher.lessons_version());
        if std::mem::replace(&mut history.lessons_version, version) != version
            && history.source == Source::Own
        {
            let mut record = Vec::new();
            encode::lessons(&mut record, &shared.lessons());
            history.write_frame(&record);
        }
        if !history.readers.is_empty() {
            let mut pulse = Vec::new();
            encode::pulse(&mut pulse, last_token, shared.settings().store.max_memory);
            history.write_frame(&pulse);
        }
        for reader in history.readers.iter_mut().filter(|reader| reader.stage == Stage::Queued) {
            reader.pending.push_back(Piece::Bytes(Bytes::from_static(b"\n")));
            reader.wake(outbox);
        }
    }
    drop_laggards(history, now_us);
    history.trim();
    history.judge_replicas(now_us);
    let end = history.backlog.end();
    let behind =
        history.readers.iter_mut().filter(|reader| reader.stage == Stage::Streaming && reader.sent < end);
    behind.for_each(|reader| reader.wake(outbox));
    if !history.readers.is_empty() || history.source != Source::Own {
        history.read_us = now_us;
    } else if (1..now_us.saturating_sub(history.read_us) / 1_000_000)
        .contains(&history.options.backlog_seconds)
    {
        tracing::info!("stopping the journal, which no replica has read for repl-backlog-ttl");
        shared.store.keep_journal(false);
        history.restart((random_id(), end), Source::Nothing);
    }
}

fn drop_laggards(history: &mut History, now_us: u64) {
    let (end, hard, limit) = (history.backlog.end(), history.hard_limit(), history.limit);
    let (timeout_seconds, backlog_bytes) = (history.options.timeout_seconds, history.options.backlog_bytes);
    let seconds_since = |then_us: u64| now_us.saturating_sub(then_us) / 1_000_000;
    history.drop_readers(|reader| {
        if reader.stage == Stage::Queued {
            return None;
        }
        let unsent = if reader.purpose == Purpose::Dump { 0 } else { end - reader.sent };
        let is_over_soft = limit.soft > 0 && unsent > limit.soft.max(backlog_bytes);
        reader.over_soft_limit_since_us =
            is_over_soft.then(|| reader.over_soft_limit_since_us.unwrap_or(now_us));
        if unsent > hard {
            return Some(TOO_FAR_BEHIND);
        }
        if reader.over_soft_limit_since_us.is_some_and(|since_us| seconds_since(since_us) > limit.soft_seconds) {
            return Some("it has stayed further behind the writes than the soft limit of client-output-buffer-limit replica");
        }
        if let Some(client) = reader.client.as_ref().filter(|_| reader.purpose.is_foreign() && reader.acked.is_none()) {
            // While Redis loads its dump, it sends only empty lines.
            reader.heard_us = reader.heard_us.max(client.activity.lock().last_us);
        }
        let is_silent = reader.client.is_some() && seconds_since(reader.heard_us) > timeout_seconds;
        is_silent.then_some("it has been silent for repl-timeout")
    });
}

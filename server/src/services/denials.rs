//! The record of what was denied, for `ACL LOG`.

use std::collections::VecDeque;

use parking_lot::Mutex;

use crate::commands::clients::describe;
use crate::exec::args::integer;
use crate::exec::{Args, Capability, Context, Error, Origin, Outcome, Report};

/// A denial like one of the latest few, and soon after it, only adds to its count.
const GROUPED_ENTRIES: usize = 10;
const GROUPED_MS: i64 = 60_000;
/// How much is kept of a key, a channel or a user's name.
const NAME_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Auth,
    Command,
    Key,
    Channel,
}

/// Each reason's name in the log and in `INFO`.
const NAMES: [[&str; 2]; 4] = [["auth"; 2], ["command", "cmd"], ["key"; 2], ["channel"; 2]];

#[derive(PartialEq, Eq)]
struct Denied {
    reason: Reason,
    context: &'static str,
    object: Vec<u8>,
    user: Vec<u8>,
}

struct Entry {
    denied: Denied,
    id: i64,
    count: i64,
    first_ms: i64,
    last_ms: i64,
    client: String,
}

#[derive(Default)]
struct Records {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: i64,
    /// By [`Reason`].
    totals: [u64; 4],
}

#[derive(Default)]
pub struct DenialLog(Mutex<Records>);

impl DenialLog {
    #[cold]
    pub fn record(&self, cx: &Context<'_>, reason: Reason, object: &[u8], user: &[u8]) {
        let context = match cx.origin {
            Origin::Script => "lua",
            _ if cx.origin == Origin::Transaction || cx.session.transaction.is_some() => "multi",
            _ => "toplevel",
        };
        let [object, user] = [object, user].map(|name| name[..name.len().min(NAME_BYTES)].to_vec());
        let (denied, now_ms) = (Denied { reason, context, object, user }, cx.keyspace.unix_ms());
        cx.session.publish(0, cx.out);
        let client = describe(&cx.server.commands, &cx.session.client, cx.keyspace.now().monotonic_us);
        let Records { entries, next_id, totals } = &mut *self.0.lock();
        totals[reason as usize] += 1;
        let is_alike = |entry: &Entry| entry.denied == denied && (now_ms - entry.last_ms).abs() <= GROUPED_MS;
        let earlier =
            entries.iter().take(GROUPED_ENTRIES).position(is_alike).and_then(|at| entries.remove(at));
        let (id, count, first_ms) = earlier
            .map_or((*next_id, 1, now_ms), |earlier| (earlier.id, earlier.count + 1, earlier.first_ms));
        *next_id = (*next_id).max(id + 1);
        entries.push_front(Entry { denied, id, count, first_ms, last_ms: now_ms, client });
        entries.truncate(cx.worker.settings.security.acl_log_length);
    }
}

pub fn acl_log(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let entries = &mut cx.server.part::<DenialLog>().0.lock().entries;
    let count = match &args[2..] {
        [] => 10,
        [word] if word.eq_ignore_ascii_case(b"RESET") => {
            entries.clear();
            cx.out.ok();
            return Ok(());
        }
        [count] => integer(count)?.max(0) as usize,
        _ => return Err(Error::subcommand_syntax(args)),
    };
    cx.out.array(entries.len().min(count));
    for Entry { denied, id, count, first_ms, last_ms, client } in entries.iter().take(count) {
        cx.out.map(10);
        cx.out.named_ints([("count", *count)]);
        ["reason", NAMES[denied.reason as usize][0], "context", denied.context]
            .iter()
            .for_each(|word| cx.out.bulk(word));
        [&b"object"[..], &denied.object, b"username", &denied.user, b"age-seconds"]
            .iter()
            .for_each(|word| cx.out.bulk(word));
        cx.out.double((cx.keyspace.unix_ms() - last_ms) as f64 / 1000.0);
        ["client-info", client.trim_end()].iter().for_each(|word| cx.out.bulk(word));
        cx.out.named_ints([
            ("entry-id", *id),
            ("timestamp-created", *first_ms),
            ("timestamp-last-updated", *last_ms),
        ]);
    }
    Ok(())
}

impl Capability for DenialLog {
    fn report(&self, section: &str, _: &mut Context<'_>, report: &mut Report) {
        if section == "Stats" {
            for ([_, name], total) in NAMES.iter().zip(self.0.lock().totals) {
                report.field(format_args!("acl_access_denied_{name}"), total);
            }
        }
    }

    fn reset_stats(&self) {
        self.0.lock().totals = [0; 4];
    }
}

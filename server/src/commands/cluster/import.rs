//! `CLUSTER IMPORT`: the receiver's side of a move.

use herdless_cluster::{Move, SlotSet, key_slot};
use herdless_store::{Event, Invalidation, Now, TagList, journal};

use super::member;
use crate::cluster::member::Member;
use crate::cluster::reconcile::{Import, SlotState};
use crate::commands::tags;
use crate::exec::args::{choice, integer, keyword};
use crate::exec::{Args, Context, Effect, Error, Flags, Origin, Outcome, dispatch};
use crate::replication::journal::{Malformed, Record, entry_of, first_frame, read_frame};
use crate::replication::primary::acks::Need;

const UNKNOWN: Error = Error::new("ERR this node expects no such step of a move");
/// No token is larger, so that counting on from one cannot overflow.
const MAX_TOKEN: u64 = 1 << 62;

/// Names one attempt at one move.
struct Attempt<'a> {
    since: i64,
    giver: &'a [u8],
    attempt: i64,
}

impl Attempt<'_> {
    fn is_for(&self, planned: &Move) -> bool {
        u64::try_from(self.since) == Ok(planned.since) && planned.from.as_bytes() == self.giver
    }

    /// Its import, if that has begun and is not spoilt by an earlier one's keys.
    fn find<'h>(&self, state: &'h mut SlotState) -> Outcome<&'h mut Import> {
        let is_meant = |import: &&mut Import| self.is_for(&import.planned) && import.attempt == self.attempt;
        let import = state.imports.iter_mut().find(is_meant).ok_or(UNKNOWN)?;
        if (import.planned.slots.clone() & &state.unclean).is_empty() {
            Ok(import)
        } else {
            Err("TRYAGAIN This node is still dropping older keys of those slots".into())
        }
    }
}

pub fn import(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (member, id) =
        (member(cx)?, Attempt { since: integer(args[2])?, giver: args[3], attempt: integer(args[4])? });
    match (&*keyword(args[5]), &args[6..]) {
        (b"BEGIN", []) => begin(cx, member, &id)?,
        (b"DATA", [offset, bytes]) => take_data(cx, member, &id, integer(offset)?, bytes)?,
        (b"TAGS", [how, tags @ ..]) => {
            let how = if choice(how, b"DEL", b"STALE")? { Invalidation::Delete } else { Invalidation::Stale };
            enter_alone(cx)?;
            id.find(&mut member.state.lock())?.quorum = None;
            tags::invalidate_here(cx, how, tags)?;
        }
        (b"SYNC", []) => await_replicas(cx, id.find(&mut member.state.lock())?)?,
        (b"END", [last_token]) => end(cx, member, &id, integer(last_token)?)?,
        _ => return Err(Error::SYNTAX),
    }
    cx.ok()
}

fn enter_alone(cx: &mut Context<'_>) -> Outcome {
    if cx.worker.enter_alone(cx.keyspace) { Ok(()) } else { Err(Error::BUSY) }
}

fn begin(cx: &mut Context<'_>, member: &Member, id: &Attempt<'_>) -> Outcome {
    // No other worker is then still storing an earlier attempt's keys.
    enter_alone(cx)?;
    let (mut state, view) = (member.state.lock(), member.ownership.view());
    let planned = view.layout.moves.iter().find(|planned| id.is_for(planned) && planned.to == view.myself.id);
    let planned = planned.ok_or("TRYAGAIN That move is not in this node's map")?;
    if !state.imports.iter().any(|import| import.planned == *planned && import.attempt >= id.attempt) {
        state.abandon_import(planned);
        state.imports.push(Import { planned: planned.clone(), attempt: id.attempt, ..Import::default() });
        member.publish(&mut state);
    }
    id.find(&mut state).map(drop)
}

/// Stores the keys of the frames that `bytes` complete. A piece that is refused leaves a gap, which refuses the rest.
fn take_data(cx: &mut Context<'_>, member: &Member, id: &Attempt<'_>, offset: i64, bytes: &[u8]) -> Outcome {
    let room = cx.evict();
    let mut state = member.state.lock();
    let import = id.find(&mut state)?;
    if usize::try_from(offset) != Ok(import.received_bytes) || import.is_complete {
        return Err(UNKNOWN);
    }
    if room.is_err() {
        // What has come is of no use, and takes the room of this node's own keys.
        let planned = import.planned.clone();
        state.abandon_import(&planned);
        return room;
    }
    (import.received_bytes, import.quorum) = (import.received_bytes + bytes.len(), None);
    import.unread.extend_from_slice(bytes);
    let mut whole_bytes = 0;
    while let Some(frame) = first_frame(&import.unread[whole_bytes..]) {
        whole_bytes += frame.len();
    }
    if whole_bytes == 0 {
        return Ok(());
    }
    let (rest, slots) = (import.unread.split_off(whole_bytes), import.planned.slots.clone());
    let frames = std::mem::replace(&mut import.unread, rest);
    drop(state);
    store(cx, &frames, &slots).map_err(|malformed| format!("ERR {malformed}").into())
}

fn store(cx: &mut Context<'_>, mut frames: &[u8], slots: &SlotSet) -> Result<(), Malformed> {
    let mut records = Vec::new();
    while let Some(frame) = first_frame(frames) {
        read_frame(frame, &mut records)?;
        frames = &frames[frame.len()..];
    }
    records.iter().filter_map(Record::key).for_each(|(_, key)| _ = cx.keyspace.prefetch_bucket(key));
    for record in records {
        match record {
            Record::Put { db: 0, key, life, tags, value, .. } if slots.contains(key_slot(key)) => {
                let tags =
                    TagList::new(&tags).map_err(|_| Malformed("a value's tags are too many or too long"))?;
                let entry = herdless_store::compressed_under(
                    cx.keyspace,
                    &cx.worker.settings.store,
                    entry_of(key, value, life)?.0,
                );
                cx.keyspace.key(key).mirror(entry, life.is_stale, &tags, None);
            }
            Record::Delete { db: 0, key, .. } if slots.contains(key_slot(key)) => {
                _ = cx.keyspace.key(key).delete(Event::NONE)
            }
            Record::Life { db: 0, key, life, .. } if slots.contains(key_slot(key)) => {
                // A key that has been evicted needs none.
                cx.keyspace.key(key).mirror_lifetime((life.expiry, life.refresh), life.is_stale, None);
            }
            Record::ReplayCommand { db: 0, words, unix_ms, length_digest, .. } => {
                replay(cx, &words, unix_ms, length_digest, slots)?
            }
            _ => return Err(Malformed("a record is not a whole key of the slots that are moving")),
        }
        cx.keyspace.unlock();
    }
    Ok(())
}

/// Makes an edit of a large key as the giver did, at its time.
fn replay(
    cx: &mut Context<'_>,
    words: Args<'_>,
    unix_ms: i64,
    digest: u64,
    slots: &SlotSet,
) -> Result<(), Malformed> {
    let spec = words.first().and_then(|name| cx.server.commands.find_original(name)).filter(|spec| {
        spec.takes(words.len())
            && matches!(spec.flags.effect(), Effect::Write | Effect::Possible)
            && !spec.flags.intersects(Flags::OWN_LOCKS | Flags::RUNS_SCRIPT)
            && !spec.runs_alone(words)
            && matches!(spec.keys_of(words).collect::<Vec<_>>()[..], [key] if slots.contains(key_slot(key)))
    });
    let spec = spec.ok_or(Malformed("a command is no edit of one key of the slots that are moving"))?;
    let (now, mark) = (cx.keyspace.now(), cx.out.mark());
    let origin = std::mem::replace(&mut cx.origin, Origin::Transaction);
    cx.keyspace.set_time(Now { unix_us: unix_ms.clamp(0, i64::MAX / 2000) * 1000, ..now });
    // A command can fail after it has edited, and then did so on the giver too.
    let _ = dispatch::run_handler(cx, spec, words);
    let is_equal = journal::length_digest(cx.keyspace, spec.keys_of(words).map(|key| (0, key))) == digest;
    cx.keyspace.set_time(now);
    cx.out.truncate(mark);
    (cx.origin, cx.session.has_written) = (origin, false);
    is_equal.then_some(()).ok_or(Malformed("a key here differs from the giver's"))
}

/// A replica that may take over must have the keys before the giver drops them, whatever `write-acks` says.
fn await_replicas(cx: &Context<'_>, import: &mut Import) -> Outcome {
    let mut history = cx.server.replication.history.lock();
    let quorum = import.quorum.get_or_insert_with(|| history.await_writes(Need::Heirs, &cx.worker.outbox));
    history
        .is_met(quorum)
        .then_some(())
        .ok_or("TRYAGAIN This node's replicas do not have the keys yet".into())
}

fn end(cx: &mut Context<'_>, member: &Member, id: &Attempt<'_>, last_token: i64) -> Outcome {
    let last_token =
        u64::try_from(last_token).ok().filter(|token| *token < MAX_TOKEN).ok_or(Error::NOT_INTEGER)?;
    let mut state = member.state.lock();
    let import = id.find(&mut state)?;
    await_replicas(cx, import)?;
    import.is_complete = true;
    let now = cx.keyspace.now();
    cx.server.replication.count_tokens_from(last_token.max(now.unix_us.max(0) as u64));
    member.publish(&mut state);
    Ok(())
}

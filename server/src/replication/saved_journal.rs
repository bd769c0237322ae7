//! The journal as a stopping process leaves it in its dump, so that neither it nor its replicas need a full sync.

use herdless_rdb::{Error, Input, write};

use super::Replication;
use super::journal::{Backlog, ForeignPosition};
use super::primary::history::{History, Source};

/// `None` if there is nothing to go on from.
pub fn encode(history: &History, foreign: Option<&ForeignPosition>) -> Option<Vec<u8>> {
    if history.source == Source::Nothing && foreign.is_none() {
        return None;
    }
    let (mut out, mut from) = (Vec::new(), history.backlog.start());
    let (id, offset, db) = foreign.map_or(("", 0, 0), |foreign| (&foreign.id, foreign.offset, foreign.db));
    for (id, offset, number) in [(id, offset, db), (&history.id, from, history.count_in_sync())] {
        write::string(&mut out, id.as_bytes());
        [offset, number as u64].into_iter().for_each(|number| write::length(&mut out, number));
    }
    while let Some(bytes @ [_, ..]) = history.backlog.read(from) {
        write::string(&mut out, bytes);
        from += bytes.len() as u64;
    }
    Some(out)
}

/// Takes up the history as a primary's, for this server to follow or to go on with as its own.
pub fn restore(replication: &Replication, saved: &[u8]) -> Result<(), Error> {
    let mut fields = Input::new(saved);
    let mut position = || {
        let id = fields.owned_string()?;
        let is_id = id.iter().all(u8::is_ascii_hexdigit);
        let (id, offset) = (String::from_utf8(id).ok().filter(|_| is_id), fields.length()?);
        let id =
            id.filter(|_| offset < 1 << 62).ok_or(Error::Corrupt("the journal's position is malformed"))?;
        Ok::<_, Error>((id, offset, fields.length()? as usize))
    };
    let ((foreign_id, offset, db), (id, start, in_sync)) = (position()?, position()?);
    let mut backlog = Backlog::starting_at(start);
    while !fields.is_at_end()? {
        backlog.append(&fields.owned_string()?);
    }
    replication.role.lock().foreign =
        (!foreign_id.is_empty()).then_some(ForeignPosition { id: foreign_id, offset, db });
    let mut history = replication.history.lock();
    history.restart((id, backlog.end()), Source::Relayed);
    (history.backlog, history.expected) = (backlog, in_sync);
    history.publish_awaiting();
    Ok(())
}

//! What several families of commands need for their replies.

use herdless_protocol::Output;
use herdless_store::Entry;

/// Replies with an entry's string, or with nil if there is none.
#[inline(always)]
pub fn write_string(out: &mut Output, entry: Option<&Entry>) {
    match entry.and_then(Entry::shared) {
        Some(shared) => out.bulk_shared(shared),
        None => out.bulk_or_nil(entry.and_then(Entry::string)),
    }
}

//! Making the changes of Redis's or Valkey's stream, which is a series of commands.

use herdless_protocol::{Limits, Parsed, Parser, parse_integer};
use herdless_store::Authority;

use super::applier::{Applier, Progress};
use crate::exec::args::keyword;
use crate::exec::{Args, Effect, Flags, KeyFlags, Spec};
use crate::replication::link::Fault;

/// Commands between two chances for other threads to take the whole keyspace.
const BATCH_COMMANDS: usize = 64;
/// The primary has let it in, so `proto-max-bulk-len` has no say.
const LIMITS: Limits = Limits { max_bulk_bytes: u32::MAX as usize, authenticated: true };
const QUOTED_BYTES: usize = 64;

/// How much of the input has been looked at, so that a long command or transaction is not read again and again.
#[derive(Default)]
pub struct Scanner {
    parser: Parser,
    scanned: usize,
    is_in_transaction: bool,
}

fn is(words: Args<'_>, name: &str) -> bool {
    words.first().is_some_and(|first| first.eq_ignore_ascii_case(name.as_bytes()))
}

/// Replaces `words` with those of the first command, and gives its length once all of it has come.
#[inline]
fn next_command<'a>(
    parser: &mut Parser,
    input: &'a [u8],
    words: &mut Vec<&'a [u8]>,
) -> Result<Option<usize>, Fault> {
    words.clear();
    match parser.parse(input, LIMITS, words) {
        Ok(Parsed::Array { length }) => Ok(Some(length)),
        Ok(Parsed::Inline { length, words }) if words.is_empty() => Ok(Some(length)),
        Ok(Parsed::Incomplete) => Ok(None),
        Ok(Parsed::Inline { .. }) => Err(Fault::Astray("its stream has a line that is no command".into())),
        Err(error) => Err(Fault::Astray(format!("its stream is malformed: {error}"))),
    }
}

fn quoted(word: &[u8]) -> String {
    format!("'{}'", word[..word.len().min(QUOTED_BYTES)].escape_ascii())
}

impl Applier {
    /// Runs the whole commands and transactions that `input` starts with. The next input must start with the rest.
    pub fn apply_commands(&mut self, scanner: &mut Scanner, input: &[u8]) -> Result<Progress, Fault> {
        let (mut progress, mut words, mut unnoted) = (Progress::default(), Vec::new(), 0);
        self.keyspace.set_authority(Authority::ForeignStream);
        for count in 1.. {
            let rest = &input[progress.used..];
            let Some(length) = next_command(&mut scanner.parser, &rest[scanner.scanned..], &mut words)?
            else {
                break;
            };
            scanner.scanned += length;
            scanner.is_in_transaction |= is(&words, "multi");
            if scanner.is_in_transaction && !is(&words, "exec") {
                continue;
            }
            let whole = &rest[..std::mem::take(&mut scanner.scanned)];
            let is_transaction = std::mem::take(&mut scanner.is_in_transaction);
            let spec = self.find(&words);
            let alone = is_transaction
                || spec.is_some_and(|spec| spec.runs_alone(&words) || spec.flags.contains(Flags::OWN_LOCKS));
            if alone || count % BATCH_COMMANDS == 0 {
                self.note_position(std::mem::take(&mut unnoted));
            }
            self.enter(alone)?;
            if is_transaction {
                self.apply_transaction(whole)?;
            } else {
                progress.is_asked |= is(&words, "replconf");
                self.apply_command(spec, &words)?;
            }
            self.finish();
            (progress.used, unnoted) = (progress.used + whole.len(), unnoted + whole.len());
        }
        self.note_position(unnoted);
        Ok(progress)
    }

    /// Moves the offset under the permit that its commands ran with, and gives that up.
    fn note_position(&mut self, bytes: usize) {
        if let Some(position) = self.server.replication.role.lock().foreign.as_mut().filter(|_| bytes > 0) {
            (position.offset, position.db) = (position.offset + bytes as u64, self.session.db);
        }
        self.leave();
    }

    fn apply_transaction(&mut self, mut input: &[u8]) -> Result<(), Fault> {
        let (mut parser, mut words) = (Parser::default(), Vec::new());
        while let Some(length) = next_command(&mut parser, input, &mut words)? {
            input = &input[length..];
            self.apply_command(self.find(&words), &words)?;
            self.keyspace.unlock();
        }
        Ok(())
    }

    #[inline]
    fn apply_command(&mut self, spec: Option<&'static Spec>, words: Args<'_>) -> Result<(), Fault> {
        let Some(name) = words.first() else { return Ok(()) };
        match (&*keyword(name), words) {
            (b"PING" | b"REPLCONF" | b"MULTI" | b"EXEC", _) => return Ok(()),
            (b"SELECT", [_, db]) => {
                let db = parse_integer(db).and_then(|db| u16::try_from(db).ok());
                self.session.db = db.map_or(u16::MAX.into(), usize::from);
                return Ok(());
            }
            _ => {}
        }
        let is_replicated = |spec: &&Spec| {
            matches!(spec.flags.effect(), Effect::Write | Effect::Possible)
                || matches!(spec.name, "script|load" | "script|flush")
        };
        let spec = spec.filter(is_replicated);
        // These mean the same in any database.
        let is_global = spec.is_some_and(|spec| {
            spec.flags.contains(Flags::PUBSUB) || matches!(spec.name, "flushall" | "swapdb")
        });
        if !is_global && !self.has_database(self.session.db)? {
            return Ok(());
        }
        self.keyspace.select(if is_global { 0 } else { self.session.db });
        let Some(spec) = spec else {
            self.skip(format!("the command {}", quoted(name)))?;
            // Most commands change the key that they name first.
            return self.drop_keys(
                words.get(1).copied().filter(|_| !is(words, "function")).map(|key| (self.session.db, key)),
            );
        };
        if spec.locks_up_front {
            self.keyspace.lock(spec.keys_of(words));
        }
        let is_done = (!spec.flags.contains(Flags::DENY_OOM) || self.has_room()?)
            && match self.run(spec, words) {
                // A script that Redis 6 passes on as it is may have failed there too.
                Err(error) if spec.flags.effect() == Effect::Write || error.starts_with("NOSCRIPT") => self
                    .skip(format!("the command {}, which fails here with '{error}'", quoted(name)))
                    .map(|()| false)?,
                _ => true,
            };
        if is_done {
            return Ok(());
        }
        let written = spec.keys_with_flags(words).filter(|(_, flags)| !flags.contains(KeyFlags::RO));
        let db = self.session.db;
        self.drop_keys(written.map(|(key, _)| (db, key)))
    }
}

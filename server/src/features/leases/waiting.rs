//! A connection that waits for another's load, in `LEASE ... WAIT` or a protected `GET`.

use herdless_protocol::Output;
use herdless_store::{Answer, Entry, Hint, Reader, State, Verdict, WaitTicket};

use crate::clients::client::Mail;
use crate::clients::session::Pause;
use crate::commands::write_string;
use crate::engine::{Context, Origin, Outcome};

pub struct Wait {
    pub key: Box<[u8]>,
    ticket: WaitTicket,
    /// The reply is `GET`'s.
    plain: bool,
    tracked: bool,
}

/// `[value, hint, state, token, ms]`, or only the value for a plain `GET`.
#[inline]
fn write_verdict(out: &mut Output, plain: bool, verdict: Verdict, write_value: impl FnOnce(&mut Output)) {
    if plain {
        return write_value(out);
    }
    out.array(5);
    write_value(out);
    if (verdict.hint, verdict.state) == (Hint::Use, State::Fresh) {
        out.raw(b"$3\r\nuse\r\n$5\r\nfresh\r\n");
    } else {
        out.bulk(hint_name(verdict.hint));
        out.bulk(state_name(verdict.state));
    }
    match verdict.hint {
        Hint::Refresh(token) => out.bulk_number(token),
        _ => out.nil(),
    }
    out.int(verdict.ms);
}

fn hint_name(hint: Hint) -> &'static str {
    match hint {
        Hint::Use => "use",
        Hint::Refresh(_) => "refresh",
        Hint::Wait => "wait",
        Hint::Failed => "failed",
        Hint::Bypass => "bypass",
    }
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Fresh => "fresh",
        State::Stale => "stale",
        State::Miss => "miss",
    }
}

impl Context<'_> {
    /// Reads a key under protection and replies, or waits for up to `wait_ms` if it is told to and may.
    #[inline]
    pub fn read_protected(&mut self, key: &[u8], reader: Reader, wait_ms: u64) -> Outcome {
        let plain = matches!(reader, Reader::Protected { .. });
        let may_wait = wait_ms > 0 && self.origin == Origin::Client && !self.more_input;
        let now_us = self.keyspace.now().monotonic_us;
        let mut locked = self.keyspace.key(key);
        let verdict = locked.acquire(reader)?;
        if verdict.hint == Hint::Wait
            && may_wait
            && let Some(ticket) = locked.wait(self.session.client.id, reader)
        {
            let tracked = plain && self.session.tracks_reads();
            self.session.pause = Some(Pause::Wait(Wait { key: key.into(), ticket, plain, tracked }));
            self.session.deadline_us = Some(now_us + wait_ms * 1000);
        } else {
            let value: Option<&Entry> = locked.value(verdict);
            write_verdict(self.out, plain, verdict, |out| write_string(out, value));
        }
        Ok(())
    }

    pub fn write_answer(&mut self, wait: Wait, answer: Answer) {
        if let Err(refusal) = self.route_again(&wait.key) {
            // While a script is busy the lease cannot be given back, and lapses.
            if self.worker.enter(self.keyspace) {
                self.decline(&wait, &answer);
            }
            return self.reply_error(&refusal);
        }
        match answer {
            Ok((verdict, value)) => write_verdict(self.out, wait.plain, verdict, |out| match &value {
                Some(value) => out.bulk_shared(value),
                None => out.nil(),
            }),
            Err(wrong_type) => self.reply_error(&wrong_type.into()),
        }
        if wait.tracked {
            // The write that ended the wait used up the tracking, so the client must not keep this value.
            self.worker.outbox.invalidate_read(self.session.client.id, &wait.key);
        }
    }

    /// Leaves the queue and replies, unless the answer is already in the mail.
    pub fn stop_waiting(&mut self) {
        if let Some(answer) = self.leave_queue()
            && let Some(Pause::Wait(wait)) = self.session.resume()
        {
            self.write_answer(wait, answer);
        }
    }

    fn leave_queue(&mut self) -> Option<Answer> {
        let Some(Pause::Wait(wait)) = &self.session.pause else { return None };
        let answer = self.keyspace.key_in(self.session.db, &wait.key).stop_waiting(wait.ticket);
        self.keyspace.finish();
        answer
    }

    /// Leaves the queue for good. A lease that was granted just too late goes to the next waiter.
    pub fn abandon_wait(&mut self) {
        self.leave_queue();
        let Some(Pause::Wait(wait)) = self.session.resume() else { return };
        for mail in self.session.client.take_mail() {
            if let Mail::Answer(answer) = mail {
                self.decline(&wait, &answer);
            }
        }
    }

    /// Gives back the lease in an answer that its waiter will not get.
    fn decline(&mut self, wait: &Wait, answer: &Answer) {
        if let Ok((Verdict { hint: Hint::Refresh(token), .. }, _)) = answer {
            self.keyspace.key_in(self.session.db, &wait.key).decline(*token);
            self.keyspace.finish();
        }
    }
}

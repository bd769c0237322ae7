//! A key's lease, its earlier tokens and its recent trouble, and every way that these begin and end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ledger::{Books, Budget, Ending, KeyRef, Timer};
use super::waiters::{Waiter, Written};
use super::{LeaseTerms, Rule, Token};
use crate::counters::Counter;
use crate::local::Now;
use crate::slot::{Change, Slot};

/// How long a lapsed token or a failure is remembered after its end.
pub(super) const MEMORY_US: u64 = 60_000_000;
/// After a protected `GET`'s lease lapses on an absent key, `GET`s do not wait for this many lease lengths.
const ABSENCE_LEASES: u64 = 10;

/// The right to fill a key.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub token: Token,
    pub granted_us: u64,
    /// Once the token is void: the turn of the last waiter who came before that.
    pub void_after: Option<u64>,
}

pub(super) struct Lease {
    pub grant: Grant,
    pub terms: LeaseTerms,
    /// A protected `GET` holds it, and knows no token.
    pub tokenless: bool,
    pub timer: Timer,
    pub written_since: bool,
    pub deleted_since: bool,
}

/// An origin that failed or hung. While this is kept, the `IFERROR` window is open.
pub(super) struct Failure {
    /// 0 if there were only lapses.
    pub count: u32,
    pub backoff_until_us: u64,
    pub timer: Timer,
}

/// All that protection knows about a key, apart from its entry. It is dropped when there is nothing to know.
pub(crate) struct Flight {
    pub(super) key: KeyRef,
    pub(super) rule: Option<Arc<Rule>>,
    pub(super) lease: Option<Lease>,
    /// Tokens whose lease lapsed or was flushed, and that have not filled yet.
    pub(super) late: BTreeMap<Token, (Grant, Timer)>,
    pub(super) failure: Option<Failure>,
    pub(super) bypass: Option<Timer>,
    /// While this runs, protected `GET`s take the key to be simply absent.
    pub(super) absence: Option<Timer>,
    /// By turn.
    pub(super) waiters: BTreeMap<u64, Waiter>,
    /// The turn under which the key is in its budget's queue.
    pub(super) queued: Option<u64>,
    /// The last value written by a command that has not finished yet, if there are waiters.
    pub(super) written: Option<Written>,
    /// The last measured load time in milliseconds, or 0.
    pub(super) delta: u32,
    /// Leases, contended reads and saved loads that the ranking has not heard of.
    pub(super) contention: [u64; 3],
}

impl Flight {
    fn is_idle(&self) -> bool {
        let timers = self.failure.is_some() || self.bypass.is_some() || self.absence.is_some();
        self.lease.is_none() && self.late.is_empty() && self.waiters.is_empty() && !timers
    }

    /// Whether `SCAN` lists the key even without an entry.
    pub fn is_listed(&self, now: Now) -> bool {
        let can_fill = self.late.last_key_value().is_some_and(|(_, (grant, _))| grant.void_after.is_none());
        self.lease.is_some() || can_fill || self.bypass_left_us(now) > 0
    }

    pub(super) fn bypass_left_us(&self, now: Now) -> u64 {
        self.bypass.map_or(0, |timer| timer.deadline_us.saturating_sub(now.monotonic_us))
    }

    pub(super) fn backoff_left_us(&self, now: Now) -> u64 {
        self.failure.as_ref().map_or(0, |failure| failure.backoff_until_us.saturating_sub(now.monotonic_us))
    }

    /// The budget that a lease of this kind counts against.
    pub(super) fn budget(&self, tokenless: bool) -> Budget<'_> {
        self.rule.as_ref().filter(|rule| rule.terms.budget.is_some() && !tokenless)
    }

    /// Voids all tokens.
    pub(super) fn void(&mut self) {
        let last_turn = self.waiters.last_key_value().map_or(0, |(turn, _)| *turn);
        // Whatever voided a token voided all older ones.
        let late = self
            .late
            .values_mut()
            .rev()
            .map(|(grant, _)| grant)
            .take_while(|grant| grant.void_after.is_none());
        for grant in self.lease.iter_mut().map(|lease| &mut lease.grant).chain(late) {
            grant.void_after.get_or_insert(last_turn);
        }
    }

    /// Keeps the key in its budget's queue exactly while it has waiters and no lease.
    pub(super) fn requeue(&mut self, books: &mut Books) {
        if let Some(turn) = self.queued.take() {
            books.dequeue(self.budget(false), turn);
        }
        self.queued = self.turn_to_queue();
        if let Some(turn) = self.queued {
            books.enqueue(self.budget(false), turn, self.key.clone());
        }
    }

    fn turn_to_queue(&self) -> Option<u64> {
        self.waiters.first_key_value().map(|(turn, _)| *turn).filter(|_| self.lease.is_none())
    }
}

impl Slot<'_> {
    #[inline(always)]
    pub(crate) fn flight(&self) -> Option<&Flight> {
        self.shard.side.as_ref()?.flights.get(self.key).map(|flight| &**flight)
    }

    pub(super) fn books<T>(&self, work: impl FnOnce(&mut Books) -> T) -> T {
        self.local.store.ledger.0.with(work)
    }

    /// Runs `work` on the key's flight, which is made, brought up to date and dropped as needed.
    /// The flight is out of the shard meanwhile, so a change to the entry must be told to it by hand.
    pub(crate) fn with_flight<T>(&mut self, work: impl FnOnce(&mut Self, &mut Flight) -> T) -> T {
        let kept = self.shard.side.as_mut().and_then(|side| side.flights.remove(self.key));
        let mut flight = kept.unwrap_or_else(|| self.new_flight());
        self.catch_up(&mut flight);
        let result = work(self, &mut flight);
        if flight.queued != flight.turn_to_queue() {
            self.books(|books| flight.requeue(books));
            self.local.ledger_changed = true;
        }
        if flight.lease.is_none() && flight.contention[1..] != [0, 0] {
            let counts = std::mem::take(&mut flight.contention);
            self.books(|books| books.ranking.add(flight.key.db, self.key, counts));
        }
        if flight.is_idle() {
            self.shard.tidy_side();
        } else {
            self.shard.side_mut().flights.insert(flight.key.key.clone(), flight);
            self.shard.update_marks(self.local);
        }
        result
    }

    fn new_flight(&self) -> Box<Flight> {
        Box::new(Flight {
            key: KeyRef { db: self.shard.id.db(), key: self.key.into() },
            rule: self.local.config.rule_for(self.key).cloned(),
            lease: None,
            late: BTreeMap::new(),
            failure: None,
            bypass: None,
            absence: None,
            waiters: BTreeMap::new(),
            queued: None,
            written: None,
            delta: self.stored().and_then(|entry| entry.refresh()).map_or(0, |refresh| refresh.delta),
            contention: [0; 3],
        })
    }

    /// Ends what is overdue, so that no reply depends on how promptly timers are fired.
    fn catch_up(&mut self, flight: &mut Flight) {
        let now_us = self.local.now.monotonic_us;
        let timers = [
            (flight.failure.as_ref().map(|failure| failure.timer), Ending::Failure),
            (flight.bypass, Ending::Bypass),
            (flight.absence, Ending::Absence),
            (flight.lease.as_ref().map(|lease| lease.timer), Ending::Lease),
        ];
        for (timer, ending) in timers {
            if timer.is_some_and(|timer| timer.deadline_us <= now_us) {
                self.end(flight, ending);
            }
        }
    }

    /// Starts a timer for something that ends `after_us` from now.
    pub(super) fn start_timer(&mut self, flight: &Flight, after_us: u64, ending: Ending) -> Timer {
        self.local.ledger_changed = true;
        self.books(|books| {
            books.start_timer(self.local.now.monotonic_us + after_us, flight.key.clone(), ending)
        })
    }

    /// Ends one thing, if the flight has it. A lease that ends this way has lapsed.
    pub(super) fn end(&mut self, flight: &mut Flight, ending: Ending) {
        let timer = match ending {
            Ending::Lease => return self.lapse(flight),
            Ending::LateToken(token) => flight.late.remove(&token).map(|(_, timer)| timer),
            Ending::Failure => flight.failure.take().map(|failure| failure.timer),
            Ending::Bypass => flight.bypass.take(),
            Ending::Absence => flight.absence.take(),
        };
        timer.into_iter().for_each(|timer| self.books(|books| books.stop_timer(timer)));
    }

    /// Opens a lease if the caps and the budget have room for a caller whose turn is `turn`.
    pub(super) fn open_lease(
        &mut self,
        flight: &mut Flight,
        terms: LeaseTerms,
        tokenless: bool,
        turn: u64,
    ) -> Option<Token> {
        let now = self.local.now;
        let (token, timer) = self.books(|books| {
            books.has_room(flight.budget(tokenless), turn, self.local.config.max_leases).then(|| {
                let token = books.next_token(now.unix_us);
                books.lease_opened(flight.budget(tokenless));
                books.bound.extend(terms.bound_to.map(|client| ((client, token), flight.key.clone())));
                (
                    token,
                    books.start_timer(
                        now.monotonic_us + terms.length_ms * 1000,
                        flight.key.clone(),
                        Ending::Lease,
                    ),
                )
            })
        })?;
        let grant = Grant { token, granted_us: now.monotonic_us, void_after: None };
        flight.lease =
            Some(Lease { grant, terms, tokenless, timer, written_since: false, deleted_since: false });
        flight.contention[0] += 1;
        Some(token)
    }

    /// Closes the open lease and frees its place.
    pub(super) fn close_lease(&mut self, flight: &mut Flight) -> Option<Lease> {
        let lease = flight.lease.take()?;
        self.books(|books| {
            // The key queues in the same step, or a newcomer on another thread could take its waiter's place.
            flight.requeue(books);
            books.lease_ended(flight.budget(lease.tokenless));
            books.stop_timer(lease.timer);
            lease.terms.bound_to.and_then(|client| books.bound.remove(&(client, lease.grant.token)));
        });
        self.local.ledger_changed = true;
        self.serve_later(flight);
        Some(lease)
    }

    /// Closes the open lease, and remembers its token so that a slow load can still land.
    fn outlast_lease(&mut self, flight: &mut Flight) -> Option<Lease> {
        let lease = self.close_lease(flight)?;
        if !lease.tokenless {
            let timer = self.start_timer(flight, MEMORY_US, Ending::LateToken(lease.grant.token));
            flight.late.insert(lease.grant.token, (lease.grant, timer));
        }
        Some(lease)
    }

    fn lapse(&mut self, flight: &mut Flight) {
        let Some(lease) = self.outlast_lease(flight) else { return };
        self.local.count(Counter::Lapses);
        // A hung origin never reports its failure.
        let has_window =
            self.stored().and_then(|entry| entry.refresh()).is_some_and(|refresh| refresh.if_error > 0);
        if has_window && !lease.written_since && !lease.deleted_since {
            let count = flight.failure.as_ref().map_or(0, |failure| failure.count);
            self.record_failure(flight, count, 0);
        }
        if lease.tokenless && self.state(flight, true) == super::State::Miss {
            self.end(flight, Ending::Absence);
            let length_us = ABSENCE_LEASES * lease.terms.length_ms * 1000;
            flight.absence = Some(self.start_timer(flight, length_us, Ending::Absence));
        }
    }

    pub(super) fn record_failure(&mut self, flight: &mut Flight, count: u32, backoff_us: u64) {
        self.end(flight, Ending::Failure);
        let timer = self.start_timer(flight, backoff_us + MEMORY_US, Ending::Failure);
        flight.failure =
            Some(Failure { count, backoff_until_us: self.local.now.monotonic_us + backoff_us, timer });
    }

    /// Applies a change that has just been made to the entry.
    pub(crate) fn flight_changed(&mut self, flight: &mut Flight, change: Change) {
        flight.void();
        if change == Change::MadeStale {
            return;
        }
        if let Some(lease) = &mut flight.lease {
            lease.written_since |= change == Change::Written;
            lease.deleted_since |= change == Change::Deleted;
            // Nobody can answer a lease without a token, so a write or delete is taken as its answer.
            if lease.tokenless {
                self.close_lease(flight);
            }
        }
        self.end(flight, Ending::Bypass);
        if change == Change::Written {
            self.end(flight, Ending::Failure);
            self.end(flight, Ending::Absence);
            self.remember_write(flight);
        }
    }

    /// Applies a flush of the key's database.
    pub(crate) fn flight_flushed(&mut self, flight: &mut Flight) {
        flight.void();
        self.outlast_lease(flight);
        for ending in [Ending::Failure, Ending::Bypass, Ending::Absence] {
            self.end(flight, ending);
        }
    }
}

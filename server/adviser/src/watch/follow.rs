//! Reading one node each second. Each has a thread, so one that hangs holds up no other.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Instant;

use super::board::{Activity, Board, Node};
use super::reading::{AwaitedKey, Info, Reading};
use crate::cluster::other_nodes;
use crate::connection::Connection;
use crate::monitor::Tape;
use crate::row::{self, Row};
use crate::table::Audience;
use crate::target::Target;

const SECONDS_PER_LISTING: u64 = 5;

struct Follower {
    board: Arc<Board>,
    target: Target,
    /// It is the node that was named, and tells of the others.
    is_seed: bool,
    connection: Option<Connection>,
    tape: Tape,
    /// The counts at the last reading on this connection, with those of loads under a lease.
    last: Option<(Activity, u64)>,
    next_listing: u64,
}

pub fn spawn(board: &Arc<Board>, target: Target, is_seed: bool) {
    let node = Node::new(target.name());
    let (connection, tape, last, next_listing) = Default::default();
    let follower = Follower { board: board.clone(), target, is_seed, connection, tape, last, next_listing };
    let listed = Arc::downgrade(&node);
    board.nodes.lock().push(node);
    thread::spawn(move || follower.run(&listed));
}

impl Follower {
    fn run(mut self, node: &Weak<Node>) {
        while let Some(node) = node.upgrade() {
            let reading = self.read(&node);
            let (failure, mut news) = (reading.as_ref().err().cloned(), node.news.lock());
            let is_new = failure != news.failure;
            (news.failure, news.at) = (failure.clone(), Instant::now());
            news.reading = reading.ok().or(news.reading.take());
            drop(news);
            if let Some(failure) = failure {
                (self.last, self.next_listing) = (None, 0);
                if is_new {
                    eprintln!("herdless: {failure}; trying again each second");
                }
            }
            let next = self.board.next_second();
            self.tape.listen(next);
            thread::sleep(next.saturating_duration_since(Instant::now()));
        }
    }

    fn read(&mut self, node: &Node) -> Result<Reading, String> {
        let mut server = self.connection.take().map_or_else(|| self.target.connect(), Ok)?;
        let info = server.optional(Info::ask)?;
        let (rows, awaited) = match self.board.audience {
            Audience::Running => {
                (server.optional(|server| row::ask(server, u32::MAX))?, server.optional(AwaitedKey::ask)?)
            }
            Audience::Future => {
                (server.optional(|server| self.tape.rows(&self.target, server))?, Ok(Vec::new()))
            }
        };
        if self.is_seed && self.board.second() >= self.next_listing {
            self.next_listing = self.board.second() + SECONDS_PER_LISTING;
            let others = server.optional(|server| other_nodes(&self.target, server))?;
            node.news.lock().listing_failure = others.map(|others| self.follow_only(others)).err();
        }
        self.connection = Some(server);
        let reading = Reading { info, rows, awaited };
        self.record(&reading);
        Ok(reading)
    }

    fn follow_only(&self, mut others: Vec<Target>) {
        let mut nodes = self.board.nodes.lock();
        let seed = nodes[0].clone();
        nodes.retain(|node| Arc::ptr_eq(node, &seed) || others.iter().any(|other| other.name() == node.name));
        others.retain(|other| nodes.iter().all(|node| node.name != other.name()));
        drop(nodes);
        others.into_iter().for_each(|other| spawn(&self.board, other, false));
    }

    fn record(&mut self, reading: &Reading) {
        let (Ok(info), Ok(rows)) = (&reading.info, &reading.rows) else {
            self.last = None;
            return;
        };
        let number = |name| info.number(name).unwrap_or(0);
        let sum = |figure: fn(&Row) -> u64| rows.iter().map(figure).fold(0, u64::saturating_add);
        let (loads, saved, leased) = match self.board.audience {
            Audience::Running => (sum(|row| row.loads), number("loads_saved"), number("leased_loads")),
            Audience::Future => {
                (sum(|row| row.loads.saturating_sub(row.duplicate_loads)), sum(|row| row.duplicate_loads), 0)
            }
        };
        let [hits, misses, evictions] = ["keyspace_hits", "keyspace_misses", "evicted_keys"].map(number);
        let now = Activity { loads, saved, hits, misses, evictions };
        if let Some((before, leased_before)) = self.last.replace((now, leased)) {
            let change = now.combine(before, u64::saturating_sub);
            // Both are lower bounds: a busy server samples its shapes, and not every load has a lease.
            self.board
                .record(Activity { loads: change.loads.max(leased.saturating_sub(leased_before)), ..change });
        }
    }
}

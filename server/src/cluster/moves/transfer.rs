//! One attempt at one move, as steps of `CLUSTER IMPORT` on a connection of its own.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use herdless_cluster::{Address, Move};

use crate::cluster::peers::{self, Failure};
use crate::platform::peer_connection::PeerConnection;
use crate::replication::journal::encode;
use crate::shared::Shared;

/// So many requests may be on their way, so that a long round trip does not set the pace.
const MAX_UNANSWERED: usize = 32;
/// Below the least `proto-max-bulk-len`.
const PIECE_BYTES: usize = 512 << 10;
/// A step that gets `TRYAGAIN` is repeated after twice the last pause, between these two.
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LAST_PAUSE: Duration = Duration::from_millis(20);

pub struct Transfer {
    pub planned: Move,
    pub receiver: Address,
    pub connection: PeerConnection,
    /// What each step starts with.
    start: [String; 5],
    unanswered: usize,
    /// Records that have yet to be sent.
    pub body: Vec<u8>,
    pub records: usize,
    pub sent_bytes: usize,
}

impl Transfer {
    pub fn open(
        shared: &Arc<Shared>,
        receiver: Address,
        planned: Move,
        attempt: u64,
    ) -> io::Result<Transfer> {
        let mut connection = peers::connect(shared, &receiver)?;
        connection.send(&[b"CLUSTER", b"LESSONS", shared.lessons().as_bytes()])?;
        // A node that refuses them learns for itself.
        let _ = connection.reply()?;
        let start = ["CLUSTER", "IMPORT", &planned.since.to_string(), &planned.from, &attempt.to_string()]
            .map(String::from);
        Ok(Transfer {
            planned,
            receiver,
            connection,
            start,
            unanswered: 0,
            body: Vec::new(),
            records: 0,
            sent_bytes: 0,
        })
    }

    /// Sends the records as one frame.
    pub fn flush(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.records) == 0 {
            return Ok(());
        }
        let frame = [&encode::frame_head(&self.body), &*std::mem::take(&mut self.body)].concat();
        frame.chunks(PIECE_BYTES).try_for_each(|piece| {
            self.send(&[b"DATA", self.sent_bytes.to_string().as_bytes(), piece])?;
            self.sent_bytes += piece.len();
            Ok(())
        })
    }

    fn answer(&mut self) -> io::Result<Result<(), Failure>> {
        self.unanswered -= 1;
        Ok(self.connection.reply()?.map(drop).map_err(Failure::Refused))
    }

    /// Reads replies until no more than so many are due.
    pub fn settle(&mut self, most_unanswered: usize) -> io::Result<()> {
        while self.unanswered > most_unanswered {
            self.answer()?.map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Sends a step. Its failure may show only at a later one.
    pub fn send(&mut self, step: &[&[u8]]) -> io::Result<()> {
        let words: Vec<&[u8]> = self.start.iter().map(String::as_bytes).chain(step.iter().copied()).collect();
        self.connection.send(&words)?;
        self.unanswered += 1;
        self.settle(MAX_UNANSWERED)
    }

    /// Sends a step after all records and other steps, and again for as long as it gets `TRYAGAIN`.
    pub fn insist(&mut self, step: &[&[u8]]) -> io::Result<()> {
        self.flush()?;
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            self.send(step)?;
            self.settle(1)?;
            match self.answer()? {
                Err(failure)
                    if failure.has_code("TRYAGAIN") && started.elapsed() < self.connection.patience => {}
                answer => return answer.map_err(io::Error::other),
            }
            std::thread::sleep(pause);
            pause = LAST_PAUSE.min(2 * pause);
        }
    }
}

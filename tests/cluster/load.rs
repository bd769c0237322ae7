//! Clients that keep a cluster busy, and record its history.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use herdless_testkit::{Client, Reply, encode};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::history::{History, OriginLoad, Probe, Read, Span};
use super::writer::{WRITERS, WRITTEN_KEYS, write};

/// Each node's budget for the herd's keys.
pub const BUDGET: usize = 2;
pub const MARKERS: usize = 48;
/// Far more than all budgets together.
const HERD: u64 = 24;
const HERD_KEYS: usize = 400;
const LOAD_TIME: Duration = Duration::from_millis(30);
const LEASE_TIME: Duration = Duration::from_secs(2);
const CLIENT_TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Shared {
    pub ports: Mutex<Vec<u16>>,
    history: Mutex<History>,
    stopped: AtomicBool,
}

impl Shared {
    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    pub fn goes_on(&self) -> bool {
        !self.stopped.load(SeqCst)
    }
}

#[derive(Default)]
pub struct Load {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn start(ports: &[u16]) -> Load {
        let mut load = Load::default();
        ports.iter().for_each(|port| load.add_node(*port));
        (0..WRITERS).for_each(|writer| load.spawn(move |shared| write(shared, writer)));
        (0..HERD).for_each(|seed| load.spawn(move |shared| stampede(shared, seed)));
        load
    }

    pub fn add_node(&mut self, port: u16) {
        self.shared.ports.lock().unwrap().push(port);
        self.spawn(move |shared| drop(probe(shared, port)));
    }

    fn spawn(&mut self, work: impl FnOnce(&Shared) + Send + 'static) {
        let shared = self.shared.clone();
        self.threads.push(thread::spawn(move || work(&shared)));
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.shared.history()
    }

    pub fn finish(mut self) -> History {
        self.shared.stopped.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        std::mem::take(&mut *self.history())
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shared.stopped.store(true, SeqCst);
    }
}

/// Asks one node for every marker and written key, whoever owns them, until the node dies.
fn probe(shared: &Shared, port: u16) -> std::io::Result<()> {
    let marks =
        (0..MARKERS).map(|marker| encode(&["SET", &format!("marker:{marker}"), &port.to_string(), "GET"]));
    let reads = (0..WRITTEN_KEYS).map(|key| encode(&["GET", &format!("written:{key}")]));
    let (mut client, round) = (Client::try_connect(port)?, marks.chain(reads).collect::<Vec<_>>().concat());
    while shared.goes_on() {
        let start = Instant::now();
        std::io::Write::write_all(&mut client.socket(), &round)?;
        for index in 0..MARKERS + WRITTEN_KEYS {
            let (reply, span) = (client.try_read()?, Span { start, end: Instant::now() });
            match reply {
                Reply::Error(error) => note_error(shared, &error),
                _ if index < MARKERS => {
                    let was_own = !reply.is_nil() && reply.text() == port.to_string();
                    shared.history().probes.push(Probe { port, marker: index, was_own, span });
                }
                Reply::Bulk(_) => {
                    let (key, version) = (index - MARKERS, reply.text().parse().unwrap());
                    shared.history().reads.push(Read { port, key, version, span });
                }
                _ => assert!(reply.is_nil(), "{reply}"),
            }
        }
        thread::sleep(PAUSE);
    }
    Ok(())
}

fn note_error(shared: &Shared, error: &str) {
    let code = error.split(' ').next().unwrap();
    assert!(["MOVED", "TRYAGAIN", "CLUSTERDOWN", "NOREPLICAS"].contains(&code), "{error}");
    shared.history().errors.insert(code.into());
}

fn stampede(shared: &Shared, seed: u64) {
    let mut router = Router::new(shared, 100 + seed);
    while shared.goes_on() {
        let (key, asked) = (router.rng.random_range(0..HERD_KEYS), Instant::now());
        let lease = format!("LEASE item:{key} WAIT 200 FOR {}", LEASE_TIME.as_millis());
        let Some((port, reply)) =
            router.call(&lease).filter(|(_, reply)| reply.items()[1].text() == "refresh")
        else {
            thread::sleep(PAUSE);
            continue;
        };
        let start = Instant::now();
        thread::sleep(LOAD_TIME);
        let span = Span { start, end: Instant::now() };
        let filled =
            router.call_node(port, &format!("XSET item:{key} v TOKEN {} PX 300", reply.items()[3].text()));
        let cut_off = filled != Some(Reply::Int(1)) || asked.elapsed() >= LEASE_TIME;
        shared.history().loads.push(OriginLoad { port, key, span, cut_off });
    }
}

/// A small cluster client. It starts at any node, so that one which is behind the times gets its chance to err.
struct Router<'s> {
    shared: &'s Shared,
    connections: HashMap<u16, Client>,
    /// Nodes that failed, and when.
    shunned: HashMap<u16, Instant>,
    rng: SmallRng,
}

impl Router<'_> {
    fn new(shared: &Shared, seed: u64) -> Router<'_> {
        Router {
            shared,
            connections: HashMap::new(),
            shunned: HashMap::new(),
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    fn call_node(&mut self, port: u16, command: &str) -> Option<Reply> {
        let mut client = self.connections.remove(&port).or_else(|| Client::try_connect(port).ok())?;
        client.socket().set_read_timeout(Some(CLIENT_TIMEOUT)).ok()?;
        let reply = client.try_call(&command.split(' ').collect::<Vec<_>>()).ok()?;
        self.connections.insert(port, client);
        Some(reply)
    }

    /// The node that served the command and its reply, unless it failed.
    fn call(&mut self, command: &str) -> Option<(u16, Reply)> {
        let mut port = *self.shared.ports.lock().unwrap().choose(&mut self.rng)?;
        for _ in 0..3 {
            if self.shunned.get(&port).is_some_and(|since| since.elapsed() < CLIENT_TIMEOUT) {
                break;
            }
            match self.call_node(port, command) {
                Some(Reply::Error(error)) => {
                    note_error(self.shared, &error);
                    port = error.strip_prefix("MOVED ")?.rsplit(':').next()?.parse().unwrap();
                }
                Some(reply) => return Some((port, reply)),
                None => drop(self.shunned.insert(port, Instant::now())),
            }
        }
        None
    }
}

//! One thread's share of the soak. It alone writes its keys, so it knows what each must hold unless evicted.

use std::thread::sleep;
use std::time::{Duration, Instant};

use herdless_testkit::{Client, Reply, encode, eventually};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use socket2::SockRef;

/// All drivers' keys together are over twice `maxmemory`.
const KEYS: usize = 10_000;
const HOT_KEYS: usize = 20;
const ACTIONS_PER_BURST: usize = 10;
const REST: Duration = Duration::from_millis(15);
/// Such a lease outlasts the test's patience, so it ends only if it is answered or its connection closes.
const LASTING: &str = "FOR 600000 BOUND";

/// A value of up to 2 KB that follows from its key and version.
fn value(key: &str, version: u64) -> String {
    format!("{key}@{version:010};").repeat(1 + (version as usize).wrapping_mul(31) % 90)
}

pub struct Driver {
    id: usize,
    port: u16,
    clients: Vec<Client>,
    rng: StdRng,
    /// What was last written to each key.
    versions: Vec<u64>,
    last_version: u64,
    pub values_checked: u64,
}

impl Driver {
    /// Connects, and writes every key once.
    pub fn new(id: usize, port: u16, connections: usize) -> Driver {
        let clients = (0..connections).map(|_| Client::connect(port)).collect();
        let (rng, versions) = (StdRng::seed_from_u64(id as u64), vec![0; KEYS]);
        let mut driver = Driver { id, port, clients, rng, versions, last_version: 0, values_checked: 0 };
        (0..KEYS).step_by(100).for_each(|first| driver.write(0, first..first + 100));
        driver
    }

    pub fn run_until(&mut self, end: Instant) {
        for step in 0.. {
            let client = self.rng.random_range(0..self.clients.len());
            let index = self.rng.random_range(0..KEYS - 4);
            match step % 50 {
                0 => self.herd(client, step / 50),
                1 => self.leave_abruptly(client, index, step / 50),
                2..6 => self.hash(client, index),
                6..16 => self.read_hot(client, index % HOT_KEYS),
                16..30 => self.write(client, index..index + 2),
                _ => self.read(client, index..index + 4),
            }
            if step % ACTIONS_PER_BURST == 0 {
                sleep(REST);
            }
            // However short the run, every kind of action has come up by then.
            if step > 250 && Instant::now() > end {
                return;
            }
        }
    }

    fn key(&self, index: usize) -> String {
        format!("key:{}:{index}", self.id)
    }

    fn next_version(&mut self) -> u64 {
        self.last_version += 1;
        self.last_version
    }

    #[track_caller]
    fn check(&mut self, found: &Reply, key: &str, version: u64) {
        assert_eq!(found.text(), value(key, version));
        self.values_checked += 1;
    }

    fn write(&mut self, client: usize, indices: std::ops::Range<usize>) {
        let mut request = vec!["MSET".to_owned()];
        for index in indices {
            self.versions[index] = self.next_version();
            request.extend([self.key(index), value(&self.key(index), self.versions[index])]);
        }
        assert_eq!(self.clients[client].call(&request).text(), "OK");
    }

    fn read(&mut self, client: usize, indices: std::ops::Range<usize>) {
        let gets: Vec<u8> = indices.clone().flat_map(|index| encode(&["GET", &self.key(index)])).collect();
        self.clients[client].send_bytes(&gets);
        for index in indices {
            let found = self.clients[client].read();
            if !found.is_nil() {
                self.check(&found, &self.key(index), self.versions[index]);
            }
        }
    }

    fn hash(&mut self, client: usize, index: usize) {
        let (key, version) = (format!("hash:{}:{}", self.id, index % 500), self.next_version());
        let (field, text) = (index.to_string(), value(&key, version));
        let queued: [&[&str]; 3] =
            [&["HSET", &key, &field, &text], &["PEXPIRE", &key, "3000"], &["HGET", &key, &field]];
        let connection = &mut self.clients[client];
        connection.send_bytes(&[encode(&["MULTI"]), queued.map(encode).concat(), encode(&["EXEC"])].concat());
        ["+OK", "+QUEUED", "+QUEUED", "+QUEUED"].iter().for_each(|reply| connection.expect(reply));
        let results = connection.read();
        self.check(&results.items()[2], &key, version);
    }

    /// All drivers share the hot keys, so the version is read from the value.
    fn read_hot(&mut self, client: usize, index: usize) {
        let key = format!("hot:{index}");
        let reply = self.clients[client].run(&format!("XGET {key} {LASTING}"));
        let [found, _, _, token, _] = reply.items() else { panic!("XGET gave {reply}") };
        if !found.is_nil() {
            self.check(found, &key, found.text().split(['@', ';']).nth(1).unwrap().parse().unwrap());
        }
        if !token.is_nil() {
            let version = self.next_version();
            self.fill(client, &key, version, token);
        }
    }

    fn fill(&mut self, client: usize, key: &str, version: u64, token: &Reply) {
        let lifetime = if key.starts_with("hot") { "200" } else { "60000" };
        let request =
            ["XSET", key, &value(key, version), "TOKEN", &token.text(), "PX", lifetime, "GRACE", "1000"];
        assert_eq!(self.clients[client].call(&request).int(), 1);
    }

    /// One caller holds a new key's lease while others wait. However it ends, all get the value of one load.
    fn herd(&mut self, holder: usize, round: usize) {
        let version = self.next_version();
        let key = format!("herd:{}:{version}", self.id);
        let terms = if round % 4 == 3 { "FOR 20" } else { LASTING };
        let token = self.clients[holder].run(&format!("LEASE {key} {terms}")).items()[3].clone();
        let mut waiters: Vec<usize> = (1..=6).map(|offset| (holder + offset) % self.clients.len()).collect();
        let wait = format!("LEASE {key} WAIT 600000 {LASTING}");
        waiters.iter().for_each(|waiter| self.clients[*waiter].send(&wait));
        if terms == LASTING {
            let inspect = format!("XINSPECT {key}");
            eventually("all wait", || self.clients[holder].run(&inspect).field("waiters").int() == 6);
        }
        self.hang_up(waiters.remove(round % 5));
        match round % 4 {
            0 => self.fill(holder, &key, version, &token),
            1 => self.clients[holder].check(&format!("XRELEASE {key} {}", token.text()), "1"),
            2 => self.hang_up(holder),
            _ => {}
        }
        let mut loads = usize::from(round.is_multiple_of(4));
        eventually("all waiters are answered", || {
            waiters.retain(|waiter| {
                if !self.clients[*waiter].has_input() {
                    return true;
                }
                match self.clients[*waiter].read().items() {
                    [found, _, _, token, _] if token.is_nil() => self.check(found, &key, version),
                    granted => {
                        loads += 1;
                        self.fill(*waiter, &key, version, &granted[3]);
                    }
                }
                false
            });
            waiters.is_empty()
        });
        assert_eq!(loads, 1, "loads of {key}");
    }

    /// Hangs up in the middle of something. A later read would show it if an unfinished write took effect.
    fn leave_abruptly(&mut self, client: usize, index: usize, round: usize) {
        let key = self.key(index);
        let write = encode(&["SET", &key, "unfinished"]);
        let bytes = match round % 5 {
            0 => write[..write.len() - 3].to_vec(),
            1 => [encode(&["WATCH", &key]), encode(&["MULTI"]), write].concat(),
            2 => encode(&["GET", &key]).repeat(100),
            3 => encode(&["SUBSCRIBE", &key]),
            _ => encode(&["BLPOP", "queue", "0"]),
        };
        self.clients[client].send_bytes(&bytes);
        self.read((client + 1) % self.clients.len(), index..index + 1);
        self.hang_up(client);
        self.read(client, index..index + 1);
    }

    /// Resets a connection, and puts a new one in its place.
    fn hang_up(&mut self, client: usize) {
        SockRef::from(self.clients[client].socket()).set_linger(Some(Duration::ZERO)).unwrap();
        self.clients[client] = Client::connect(self.port);
    }
}

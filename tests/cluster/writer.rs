//! The part of the load that writes, deletes and invalidates, through the redis crate's cluster client.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use redis::cluster::{ClusterClient, ClusterConnection};
use redis::{Cmd, FromRedisValue, cmd};

use super::history::{Read, Span, Write};
use super::load::Shared;

pub const WRITERS: usize = 3;
pub const WRITTEN_KEYS: usize = 24;
/// Longer than a node holds a command, so that none runs after its writer has gone on.
const TIMEOUT: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_millis(10);

struct Writer<'s> {
    shared: &'s Shared,
    connection: Option<ClusterConnection>,
}

impl Writer<'_> {
    fn connect(&self) -> redis::RedisResult<ClusterConnection> {
        let urls: Vec<_> = self
            .shared
            .ports
            .lock()
            .unwrap()
            .iter()
            .map(|port| format!("redis://127.0.0.1:{port}"))
            .collect();
        let client = ClusterClient::builder(urls).connection_timeout(TIMEOUT / 4).response_timeout(TIMEOUT);
        let connection =
            client.retries(4).min_retry_wait(10).max_retry_wait(100).build()?.get_connection()?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        Ok(connection)
    }

    fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Option<(T, Span)> {
        let start = Instant::now();
        let connected = self.connection.take().map_or_else(|| self.connect(), Ok);
        match connected.and_then(|mut connection| Ok((command.query(&mut connection)?, connection))) {
            Ok((reply, connection)) => {
                self.connection = Some(connection);
                Some((reply, Span { start, end: Instant::now() }))
            }
            Err(error) => {
                self.shared.history().errors.insert(error.to_string());
                None
            }
        }
    }
}

/// Before each change to one of its keys, it looks whether the last is still there.
pub fn write(shared: &Shared, writer: usize) {
    let (mut client, mut rng) = (Writer { shared, connection: None }, SmallRng::seed_from_u64(writer as u64));
    // By key: the version that was acknowledged last, unless a removal has been tried since.
    let mut expected = [None; WRITTEN_KEYS];
    for version in (1u64..).take_while(|_| shared.goes_on()) {
        sleep(PAUSE);
        let key = rng.random_range(0..WRITTEN_KEYS / WRITERS) * WRITERS + writer;
        let (name, tag) = (format!("written:{key}"), format!("tag:{key}"));
        let Some((found, span)) = client.call::<Option<u64>>(cmd("GET").arg(&name)) else { continue };
        let mut history = shared.history();
        history.reads.extend(found.map(|version| Read { port: 0, key, version, span }));
        history.losses.extend((found < expected[key]).then(|| format!("{:?} of key {key}", expected[key])));
        drop(history);
        let (command, version) = match rng.random_range(0..10) {
            0..2 => (cmd("DEL").arg(&name).clone(), None),
            2..4 => (cmd("XTAG").arg("DEL").arg(&tag).clone(), None),
            _ => (cmd("XSET").arg(&name).arg(version).arg("TAGS").arg(1).arg(&tag).clone(), Some(version)),
        };
        expected[key] = version.and(expected[key]);
        if let Some(((), span)) = client.call(&command) {
            expected[key] = version;
            shared.history().writes.push(Write { key, version, span });
        }
    }
}

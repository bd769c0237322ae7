//! A seeded application on a server with no rule. It reads strings and hashes in every way that can wait, loads what
//! it misses, and sometimes deletes or flushes.

use std::collections::BTreeSet;

use herdless_testkit::{Client, eventually};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::seeds;
use crate::harness::{Simulated, pipeline, read_pipeline, send_pipeline};
use crate::server::auto_protect::load_some;

const WAIT_MS: u64 = 800;
const LIFETIME_MS: u64 = 1500;
/// How each key is read and written. `#` stands for the value.
const USES: [[&str; 2]; 3] = [
    ["GET page:0", "SET page:0 # PX 1500"],
    ["GET page:1; TTL page:1", "SET page:1 # PX 1500"],
    ["HGET page:2 b", "HSET page:2 a #; HSET page:2 b #; PEXPIRE page:2 1500"],
];

#[derive(Clone, Copy)]
enum Doing {
    Nothing,
    Reading { key: usize, since: u64 },
    Loading { key: usize, ends: u64, is_overtaken: bool },
}

struct World {
    server: Simulated,
    probe: Client,
    actors: Vec<(Client, Doing)>,
    /// When each key's value was written, which is also the value.
    written: [Option<u64>; USES.len()],
    is_early: bool,
    now: u64,
    rng: SmallRng,
    seen: BTreeSet<&'static str>,
}

impl World {
    fn step(&mut self) {
        let (actor, key) =
            (self.rng.random_range(0..self.actors.len()), self.rng.random_range(0..USES.len()));
        match (self.rng.random_range(0..200), self.actors[actor].1) {
            (0..2, _) => self.remove(&format!("DEL page:{key}"), key..key + 1),
            (2, _) => self.remove("FLUSHALL", 0..USES.len()),
            (_, Doing::Loading { key, ends, .. }) if ends <= self.now => self.write(actor, key),
            (3..120, Doing::Nothing) => {
                send_pipeline(&mut self.actors[actor].0, USES[key][0]);
                self.actors[actor].1 = Doing::Reading { key, since: self.now };
            }
            _ => {
                let ms = self.rng.random_range(1..20);
                self.server.advance(ms);
                self.now += ms;
            }
        }
        self.check();
        // No load takes as long as the wait.
        for actor in 0..self.actors.len() {
            if let Doing::Loading { key, ends, .. } = self.actors[actor].1
                && ends + 100 <= self.now
            {
                self.write(actor, key);
                self.check();
            }
        }
    }

    fn remove(&mut self, command: &str, keys: std::ops::Range<usize>) {
        self.probe.prepare(command);
        self.written[keys.clone()].fill(None);
        self.overtake(keys);
    }

    fn overtake(&mut self, keys: std::ops::Range<usize>) {
        for (_, doing) in &mut self.actors {
            if let Doing::Loading { key, is_overtaken, .. } = doing {
                *is_overtaken |= keys.contains(key);
            }
        }
    }

    fn write(&mut self, actor: usize, key: usize) {
        pipeline(&mut self.actors[actor].0, &USES[key][1].replace('#', &self.now.to_string()));
        assert_eq!(
            self.probe.run(&format!("PTTL page:{key}")).int() as u64,
            LIFETIME_MS,
            "a write is dropped"
        );
        (self.actors[actor].1, self.written[key]) = (Doing::Nothing, Some(self.now));
        self.overtake(key..key + 1);
    }

    fn check(&mut self) {
        let mut answered = Vec::new();
        eventually("each read is answered, or waits within its time", || {
            let mut waiting = Vec::new();
            for (actor, (client, doing)) in self.actors.iter_mut().enumerate() {
                let Doing::Reading { key, since } = *doing else { continue };
                if client.has_input() {
                    answered.push((actor, key, since, read_pipeline(client, USES[key][0])));
                    *doing = Doing::Nothing;
                } else {
                    waiting.push((key, since));
                }
            }
            waiting.iter().all(|(key, since)| self.now < since + WAIT_MS && self.fresh(*key).is_none())
                && self.probe.info_in("stampede", "waiters") == waiting.len().to_string()
        });
        for (actor, key, since, replies) in answered {
            let (reply, fresh) = (replies.split("; ").next().unwrap(), self.fresh(key));
            if reply != "nil" {
                assert_eq!(Some(reply.to_owned()), fresh.map(|value| format!("'{value}'")), "a stale value");
                self.seen.insert(if since < self.now { "waited" } else { "hit" });
                continue;
            }
            let is_late_in_life = |written| self.now - written >= LIFETIME_MS / 10 * 9;
            assert!(fresh.is_none_or(|written| self.is_early && is_late_in_life(written)), "an early nil");
            let is_rival = |(_, doing): &(Client, Doing)| matches!(*doing, Doing::Loading { key: its, is_overtaken: false, .. } if its == key);
            assert!(since + WAIT_MS <= self.now || !self.actors.iter().any(is_rival), "a second load");
            self.seen.insert(if fresh.is_some() {
                "refreshed"
            } else if since < self.now {
                "took over"
            } else {
                "loaded"
            });
            let ends = self.now + self.rng.random_range(20..300);
            self.actors[actor].1 = Doing::Loading { key, ends, is_overtaken: false };
        }
    }

    fn fresh(&self, key: usize) -> Option<u64> {
        self.written[key].filter(|written| self.now <= written + LIFETIME_MS)
    }
}

#[test]
fn there_is_one_load_at_a_time_and_every_reply_is_one_that_the_setting_allows() {
    let mut seen = BTreeSet::new();
    for seed in seeds() {
        println!("seed {seed}");
        let is_early = seed % 2 == 1;
        let server = Simulated::start(&format!(
            "--random-seed {seed} {}",
            if is_early { "--auto-protect yes early" } else { "" }
        ));
        load_some(&server, "page:", 100);
        let mut world = World {
            probe: server.connect(),
            actors: (0..8).map(|_| (server.connect(), Doing::Nothing)).collect(),
            server,
            written: Default::default(),
            is_early,
            now: 0,
            rng: SmallRng::seed_from_u64(seed),
            seen,
        };
        (0..1500).for_each(|_| world.step());
        seen = world.seen;
    }
    assert_eq!(Vec::from_iter(seen), ["hit", "loaded", "refreshed", "took over", "waited"]);
}

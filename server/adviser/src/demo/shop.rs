//! An application that knows nothing of stampedes: `GET`, and on a miss a slow load and `SET`.

use std::thread::{scope, sleep};
use std::time::Duration;

use crate::connection::{Connection, Frame};
use crate::target::Target;

/// Visitors who come at once for one key.
#[derive(Clone, Copy)]
pub struct Herd {
    pub prefix: &'static str,
    pub visitors: usize,
    pub load: Duration,
}

pub const PRODUCTS: Herd = Herd { prefix: "product", visitors: 40, load: Duration::from_millis(300) };
const SEARCHES: Herd = Herd { prefix: "search", visitors: 16, load: Duration::from_millis(550) };
/// Its readers say that they share a socket, so they cannot be made to wait.
const FEEDS: Herd = Herd { prefix: "feed", visitors: 6, load: Duration::from_millis(120) };

/// A visitor comes back to a page this often, and finds it cached.
const VIEWS: usize = 20;
const PAUSE: Duration = Duration::from_millis(450);
const PAGE_BYTES: usize = 4096;

/// A connection for each visitor.
pub struct Shop {
    target: Target,
    connections: Vec<Connection>,
}

impl Shop {
    pub fn open(target: &Target) -> Result<Shop, String> {
        Shop::with_room(target, PRODUCTS.visitors)
    }

    fn with_room(target: &Target, visitors: usize) -> Result<Shop, String> {
        let connections = (0..visitors).map(|_| target.connect()).collect::<Result<_, _>>()?;
        Ok(Shop { target: target.clone(), connections })
    }

    /// Sends a herd, and counts the loads that reach the origin.
    pub fn visit(&mut self, herd: &Herd, id: u64) -> Result<u64, String> {
        let key = &format!("{}:{id}", herd.prefix);
        let loads = scope(|threads| {
            let visitors = self.connections.iter_mut().take(herd.visitors);
            let visits: Vec<_> =
                visitors.map(|cache| threads.spawn(|| browse(cache, key, herd.load))).collect();
            visits.into_iter().map(|visit| visit.join().expect("a visitor does not panic")).sum()
        });
        sleep(PAUSE);
        loads
    }

    /// Sends herds of all kinds and of changing sizes, until the server goes.
    pub fn trade(self, first_id: u64) -> Result<(), String> {
        let searches = Shop::with_room(&self.target, SEARCHES.visitors)?;
        let mut feeds = Shop::with_room(&self.target, FEEDS.visitors)?;
        for connection in &mut feeds.connections {
            connection.call(&["CLIENT", "SETINFO", "LIB-NAME", "ioredis"])?;
        }
        let keep_visiting = |mut shop: Shop, herd: Herd, rest: Duration| {
            (first_id..).try_for_each(|id| {
                shop.visit(
                    &Herd { visitors: rand::random_range(herd.visitors / 2..=herd.visitors), ..herd },
                    id,
                )?;
                sleep(rest.mul_f64(rand::random()));
                Ok(())
            })
        };
        scope(|threads| {
            threads.spawn(|| keep_visiting(searches, SEARCHES, Duration::ZERO));
            threads.spawn(|| keep_visiting(feeds, FEEDS, 12 * PAUSE));
            keep_visiting(self, PRODUCTS, 2 * PAUSE)
        })
    }
}

/// Gives the number of loads that it has made.
fn browse(cache: &mut Connection, key: &str, load: Duration) -> Result<u64, String> {
    let mut loads = 0;
    for _ in 0..VIEWS {
        if cache.call(&["GET", key])? == Frame::Null {
            sleep(load);
            loads += 1;
            cache.call(&["SET", key, &"x".repeat(PAGE_BYTES), "EX", "60"])?;
        }
    }
    Ok(loads)
}

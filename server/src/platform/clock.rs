//! The two clocks, real or driven by a test.

use std::time::{Instant, SystemTime};

use herdless_store::Now;
use parking_lot::Mutex;

pub enum Clock {
    /// With the origin of monotonic time.
    System(Instant),
    /// Stands still until `Server::move_clock`.
    Simulated(Mutex<Now>),
}

impl Clock {
    pub fn system() -> Clock {
        Clock::System(Instant::now())
    }

    pub fn simulated(unix_ms: i64) -> Clock {
        Clock::Simulated(Mutex::new(Now { unix_us: unix_ms * 1000, monotonic_us: 0 }))
    }

    /// Moves a simulated clock: the monotonic one by `elapsed_ms`, and the wall clock by `wall_ms`.
    pub(crate) fn advance(&self, elapsed_ms: u64, wall_ms: i64) {
        if let Clock::Simulated(now) = self {
            let mut now = now.lock();
            now.monotonic_us += elapsed_ms * 1000;
            now.unix_us += wall_ms * 1000;
        }
    }

    #[inline]
    pub fn monotonic_us(&self) -> u64 {
        match self {
            Clock::System(origin) => {
                let elapsed = origin.elapsed();
                elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
            }
            Clock::Simulated(now) => now.lock().monotonic_us,
        }
    }

    #[inline]
    pub fn now(&self) -> Now {
        match self {
            Clock::System(_) => {
                let unix = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                Now { unix_us: unix.as_micros() as i64, monotonic_us: self.monotonic_us() }
            }
            Clock::Simulated(now) => *now.lock(),
        }
    }

    /// The time, for the price of one reading, given the time a moment ago.
    #[inline]
    pub fn after(&self, earlier: Now) -> Now {
        let monotonic_us = self.monotonic_us();
        Now { unix_us: earlier.unix_us + (monotonic_us - earlier.monotonic_us) as i64, monotonic_us }
    }
}

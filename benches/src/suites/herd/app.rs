//! The application: reads that arrive on schedule, each from a caller that knows of no other.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use herdless_testkit::PATIENCE;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::{Instant, interval};

use super::origin::{History, Origin, Outcome};
use super::recipes::{Contender, read_batch};
use super::scenario::{BATCH, DELETE_EVERY, Event, Scenario};
use super::wire::{Address, Unavailable, Wire};
use crate::servers::Kind;

/// A read that takes this long has waited for a load: it is a quarter of one, and far above a cache hit.
pub const DELAYED: Duration = Duration::from_millis(50);

/// What one run measured.
#[derive(Default)]
pub struct Tally {
    pub origin: History,
    pub requests: usize,
    /// In milliseconds, from when each read was due.
    pub latencies: Vec<f64>,
    pub delayed: usize,
    pub starved: usize,
    pub failed: usize,
    /// Reads that began after a delete and got a value from before it.
    pub outdated: usize,
    /// What herdless says that it has saved, if one server had all the reads.
    pub loads_saved: Option<usize>,
}

impl Tally {
    /// The reads that came to harm, by its kind.
    pub fn harms(&self) -> impl Iterator<Item = (usize, &'static str)> {
        let harms = [(self.starved, "starved"), (self.failed, "failed"), (self.outdated, "outdated")];
        harms.into_iter().filter(|&(count, _)| count > 0)
    }
}

/// What the readers of one run share.
pub struct App {
    pub wire: Wire,
    pub origin: Origin,
    pub scenario: &'static Scenario,
    /// The version whose delete the server has confirmed.
    invalidated: Cell<u64>,
    tasks: Cell<usize>,
    error: RefCell<Option<Error>>,
    tally: RefCell<Tally>,
}

impl App {
    /// Runs `work` beside the caller. The run waits for it, and fails if it does.
    pub fn spawn(self: &Rc<App>, work: impl Future<Output = Result<()>> + 'static) {
        let app = self.clone();
        app.tasks.set(app.tasks.get() + 1);
        spawn_local(async move {
            if let Err(error) = work.await {
                app.error.borrow_mut().get_or_insert(error);
            }
            app.tasks.set(app.tasks.get() - 1);
        });
    }

    /// Runs the other tasks until `done`, without sleeping: tokio's timers are only good to a millisecond.
    async fn spin_until(&self, done: impl Fn() -> bool) -> Result<()> {
        let started = Instant::now();
        while !done() {
            ensure!(started.elapsed() < PATIENCE, "some reads never ended");
            yield_now().await;
        }
        self.error.take().map_or(Ok(()), Err)
    }
}

/// Plays a scenario against a server that has none of its keys. Calls `begun` before the first counted read.
pub fn play(
    scenario: &'static Scenario,
    contender: Contender,
    address: Address,
    begun: impl FnOnce(),
) -> Result<Tally> {
    let connect = || Wire::connect(contender.kind(), address, scenario.event.replaces_server());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, async {
        let app = Rc::new(App {
            wire: connect().await?,
            origin: Origin::new(scenario.event),
            scenario,
            invalidated: Cell::new(0),
            tasks: Cell::new(0),
            error: RefCell::default(),
            tally: RefCell::default(),
        });
        let mut keys: Vec<u32> = (0..scenario.reads()).map(|read| read % scenario.keys).collect();
        keys.shuffle(&mut SmallRng::seed_from_u64(1));
        if scenario.starts_warm() {
            (0..scenario.keys).for_each(|key| app.spawn(warm(app.clone(), contender, key)));
            app.spin_until(|| app.tasks.get() == 0).await?;
            app.wire.requests.set(0);
        }
        if scenario.event == Event::Deletes {
            let (app, wire) = (app.clone(), connect().await?);
            spawn_local(async move {
                let error = keep_deleting(&app, wire, contender.kind()).await.err();
                app.error.replace(error);
            });
        }

        begun();
        let start = Instant::now();
        for (number, key) in (0..).zip(keys) {
            let due = start + Duration::from_secs(number) / scenario.reads_per_second;
            app.spin_until(|| Instant::now() >= due).await?;
            app.spawn(read(app.clone(), contender, key, due));
        }
        app.spin_until(|| app.tasks.get() == 0).await?;
        Ok(Tally { origin: app.origin.history(start), requests: app.wire.requests.get(), ..app.tally.take() })
    })
}

fn page(index: u32) -> String {
    format!("page:{index}")
}

/// Every other batch runs backwards, so that batches cross.
fn neighbours(first: u32, keys: u32) -> Vec<String> {
    let step = if first.is_multiple_of(2) { 1 } else { keys - 1 };
    (0..BATCH).map(|index| page((first + index * step) % keys)).collect()
}

async fn warm(app: Rc<App>, contender: Contender, key: u32) -> Result<()> {
    let warmed = contender.read(&app, &page(key), Instant::now() + app.scenario.patience).await?;
    ensure!(matches!(warmed, Outcome::Version(_)), "could not warm a key");
    Ok(())
}

async fn read(app: Rc<App>, contender: Contender, key: u32, due: Instant) -> Result<()> {
    let oldest_allowed = app.invalidated.get();
    let outcome = if app.scenario.event == Event::Batches {
        read_batch(&app, &neighbours(key, app.scenario.keys)).await?
    } else {
        match contender.read(&app, &page(key), due + app.scenario.patience).await {
            Err(error) if app.scenario.event.replaces_server() && error.is::<Unavailable>() => {
                Outcome::Failed
            }
            outcome => outcome?,
        }
    };
    let (latency, mut tally) = (due.elapsed(), app.tally.borrow_mut());
    match outcome {
        Outcome::Died => return Ok(()),
        Outcome::Version(version) => tally.outdated += usize::from(version < oldest_allowed),
        Outcome::Failed => tally.failed += 1,
        Outcome::Starved => tally.starved += 1,
    }
    tally.delayed += usize::from(latency >= DELAYED);
    tally.latencies.push(latency.as_secs_f64() * 1e3);
    Ok(())
}

/// A writer that changes the data and then deletes its key, again and again.
async fn keep_deleting(app: &App, wire: Wire, kind: Kind) -> Result<()> {
    let delete = if kind == Kind::Memcached { "md" } else { "DEL" };
    let mut ticks = interval(DELETE_EVERY);
    loop {
        ticks.tick().await;
        let version = app.origin.version.get() + 1;
        app.origin.version.set(version);
        wire.call(&[delete, &page(0)]).await.context("deleting")?;
        app.invalidated.set(version);
    }
}

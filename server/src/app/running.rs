//! Starting and stopping a server.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use super::signals::Signals;
use super::takeover;
use super::takeover::Successor;
use crate::commands::tables;
use crate::config::process::Stop;
use crate::config::{Settings, live_lines};
use crate::exec::stop::stop;
use crate::exec::{Ending, Server};
use crate::net::accept::Acceptor;
use crate::net::{Workers, listen, metrics};
use crate::persistence::Loaded;
use crate::platform::clock::Clock;
use crate::platform::control_plane::ControlPlane;
use crate::platform::threads::Threads;
use crate::platform::{StartError, VERSION, panics, service};
use crate::replica::follower;
use crate::replication::primary::syncer;
use crate::replication::{role, saved_journal};
use crate::services::compression;
use crate::shared::Shared;
use crate::shared::replication_flags::ReplicationFlags;
use crate::{cluster, net};

/// A running server. Dropping it stops it without saving, joins its threads and frees its ports.
///
/// ```no_run
/// let settings = herdless::settings::from_flags(["herdless", "--port", "7000"])?;
/// let server = herdless::Server::start(settings, herdless::Clock::system())?;
/// server.shutdown()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RunningServer {
    // Dropped in this order, so that the server is freed last, and here.
    threads: Threads,
    control: ControlPlane,
    server: Arc<Server>,
}

impl RunningServer {
    /// Binds the sockets, loads the dump and starts the threads. `SHUTDOWN` stops this server, and not the process.
    pub fn start(settings: Settings, clock: Clock) -> Result<RunningServer, StartError> {
        RunningServer::start_on(ControlPlane::start()?, settings, clock, Ending::Server)
    }

    fn start_on(
        control: ControlPlane,
        mut settings: Settings,
        clock: Clock,
        ending: Ending,
    ) -> Result<RunningServer, StartError> {
        super::check::prepare(&mut settings)?;
        let as_read = live_lines(tables::SETTINGS, &settings);
        let (successor, inherited) =
            settings.take_over.then(|| Successor::call(&mut settings)).transpose()?.unzip();
        let mut inherited = inherited.unwrap_or_default();
        let listeners = listen::bind(&settings, &mut inherited)?;
        let metrics_listeners = listen::bind_metrics(&settings, &mut inherited)?;
        let take_over_doors = takeover::open_doors(&settings, &mut inherited);
        drop(inherited);
        let sockets = listeners.iter().map(|listener| listener.socket.try_clone());
        let sockets =
            sockets.chain(metrics_listeners.iter().map(|listener| listener.try_clone().map(Into::into)));
        let sockets = sockets.collect::<io::Result<Vec<_>>>()?;
        let descriptors = listeners.len()
            + metrics::descriptors(&settings)
            + cluster::descriptors(&settings)
            + takeover::descriptors(&settings, sockets.len());
        let client_ceiling = net::fit_max_clients(&mut settings, descriptors)?;
        let workers = Workers::new(settings.threads)?;
        let shared = Shared::new(settings, clock, workers.inboxes.clone())?;
        shared.flags.set(ReplicationFlags::HANDING_OVER, successor.is_some());
        // From here on, a failure drops this, which stops what has been started.
        let server = Server::new(shared, &tables::COMMANDS, client_ceiling, ending)?;
        server.persistence.state.lock().configured_rules.clone_from(&as_read["rule"]);
        *server.settings_as_read.lock() = as_read;
        let mut running = RunningServer { threads: Threads::default(), control, server };
        let RunningServer { threads, control, server } = &mut running;
        load_keys(server)?;
        let (doors, loops) = workers.prepare(server);
        for (index, make_loop) in loops.into_iter().enumerate() {
            threads.spawn(&format!("worker-{index}"), move || make_loop().run())?;
        }
        metrics::start(server, metrics_listeners, control.link(), threads)?;
        if let Some(member) = cluster::join(&server.replication, control.link(), threads)? {
            server.cluster.get_or_init(|| member);
        }
        start_background_threads(server, threads)?;
        if !server.settings().take_over && server.settings().persistence.save_points.is_empty() {
            server.persistence.set_dump_aside();
        }
        let acceptor = Acceptor::new(server.clone(), listeners, doors)?;
        threads.spawn("accept", move || acceptor.run())?;
        takeover::offer(server, take_over_doors, sockets, control.link())?;
        // Last, since nothing may fail once the other process has let go.
        successor.map(|successor| successor.take_over(server)).transpose()?;
        Ok(running)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.server.settings()
    }

    /// Moves a simulated clock: the monotonic one by `elapsed_ms`, and the wall clock by `wall_ms`.
    pub fn move_clock(&self, elapsed_ms: u64, wall_ms: i64) {
        self.server.clock.advance(elapsed_ms, wall_ms);
        self.server.wake_workers();
    }

    /// Lets replicas catch up, saves if there are save points, and then stops as dropping does. The error is that of the save.
    pub fn shutdown(self) -> io::Result<()> {
        stop(&self.server, Stop::default(), 0)
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.server.stop();
    }
}

/// Loads the dump, and takes up the role that the settings name.
fn load_keys(server: &Server) -> Result<(), String> {
    let (replication, (mut keyspace, _outbox)) = (&server.replication, server.replication.keyspace(None));
    let Loaded { settings, journal, has_keys } = server.persistence.warm_start(&mut keyspace)?;
    let primary = settings.replication.primary.clone().filter(|_| !settings.take_over);
    let permit = server.keyspace_lock.enter_alone().expect("nothing else runs yet");
    if let Some(journal) = journal {
        saved_journal::restore(replication, &journal)
            .map_err(|error| format!("cannot load the dump: {error}"))?;
        let follows_redis = primary.is_some() && replication.role.lock().foreign.is_some();
        if primary.is_none() || follows_redis {
            replication.role.lock().foreign.take_if(|_| !follows_redis);
            role::write_own_journal(replication, &permit);
        }
    }
    replication.replace_settings(settings, &mut keyspace, &permit);
    if let Some(primary) = primary {
        role::follow(replication, &mut keyspace, &permit, primary, None);
        // Keys from a dump lack what the primary has answered since.
        replication.role.lock().trusted_from_us = if has_keys { u64::MAX } else { 0 };
    }
    Ok(())
}

fn start_background_threads(server: &Arc<Server>, threads: &mut Threads) -> io::Result<()> {
    let mut spawn = |name, work: fn(&Arc<Server>)| {
        let server = server.clone();
        threads.spawn(name, move || work(&server))
    };
    spawn("saver", |server| server.persistence.run_saver(&mut server.replication.keyspace(None).0))?;
    spawn("compressor", |server| compression::run(server, &mut server.replication.keyspace(None).0))?;
    spawn("syncer", |server| syncer::run(&server.replication))?;
    spawn("translator", |server| net::foreign_replicas::run(server))?;
    spawn("follower", follower::run)
}

/// Makes this process a server, signals and all. It returns only if the server cannot start.
pub fn run(settings: Settings) -> Result<Infallible, StartError> {
    panics::make_fatal();
    let control = ControlPlane::start()?;
    // Until a take-over is complete, a signal is to end this process at once, which leaves the other one serving.
    let signals = (!settings.take_over).then(|| Signals::catch(control.link())).transpose()?;
    let running = RunningServer::start_on(control, settings, Clock::system(), Ending::Process)?;
    let signals = signals.map_or_else(|| Signals::catch(running.control.link()), Ok)?;
    let (settings, server) = (running.settings(), running.server.clone());
    tracing::info!(
        version = VERSION,
        threads = settings.threads,
        maxmemory = settings.store.max_memory,
        "ready"
    );
    running.control.link().0.spawn(signals.serve(server));
    service::announce(settings.pid_path(), settings.is_supervised());
    loop {
        std::thread::park();
    }
}

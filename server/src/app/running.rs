//! Starting and stopping a server.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::signals::Signals;
use super::takeover;
use super::takeover::Successor;
use crate::cluster::steward::leaving;
use crate::cluster::{self};
use crate::commands::tables;
use crate::config::{Settings, acl_file};
use crate::exec::{Ending, Server};
use crate::net::accept::Acceptor;
use crate::net::{self, Workers, listen, metrics};
use crate::platform::clock::Clock;
use crate::platform::control_plane::ControlPlane;
use crate::platform::threads::Threads;
use crate::platform::{StartError, VERSION, panics};
use crate::replica::follower;
use crate::replication::primary::acks::Need;
use crate::replication::primary::syncer;
use crate::replication::role;
use crate::services::compression;
use crate::shared::Shared;
use crate::shared::gate::{Reason, Scope};
use crate::shared::keyspace_lock::Permit;
use crate::shared::replication_flags::ReplicationFlags;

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
        if settings.cluster.is_enabled() && (settings.replication.primary.is_some() || settings.take_over) {
            return Err("replicaof and --take-over are for a server outside a cluster".to_owned().into());
        }
        acl_file::load(&mut settings, tables::command_ids)?;
        let (successor, inherited) =
            settings.take_over.then(|| Successor::call(&settings)).transpose()?.unzip();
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

    /// Saves if `save` is set, and then stops as dropping does. The error is that of the save.
    pub fn shutdown(self) -> io::Result<()> {
        let _permit = save_before_stop(&self.server)?;
        self.server.stop();
        Ok(())
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.server.stop();
    }
}

/// Loads the dump, and then follows the primary that the settings name.
fn load_keys(server: &Server) -> Result<(), String> {
    let (mut keyspace, _outbox) = server.replication.keyspace(None);
    let settings = server.persistence.warm_start(&mut keyspace)?;
    settings.replication.tls(&settings)?;
    let primary = settings.replication.primary.clone().filter(|_| !settings.take_over);
    let permit = server.keyspace_lock.enter_alone().expect("nothing else runs yet");
    server.replication.replace_settings(settings, &mut keyspace, &permit);
    if let Some(primary) = primary {
        role::follow(&server.replication, &mut keyspace, &permit, primary, None);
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
    spawn("follower", follower::run)
}

/// Makes the last save if `save` is set, and gives the permit that keeps later writes out.
fn save_before_stop(server: &Server) -> io::Result<Option<Permit>> {
    if server.settings().persistence.save_points.is_empty() {
        return Ok(None);
    }
    if server.keyspace_lock.is_busy() {
        tracing::warn!("waiting for a script to end before saving; SHUTDOWN NOSAVE does not wait");
    }
    let save = |permit| {
        server.persistence.save_last(&mut server.replication.keyspace(None).0, &permit).map(|()| permit)
    };
    server.keyspace_lock.outwait_alone().map(save).transpose()
}

fn shut_down_unless_data_is_lost(server: &Server) {
    match server.cluster.get() {
        Some(member) => leaving::drain(member),
        None => {
            if let Some(permit) = server.keyspace_lock.enter_alone() {
                server.gate.close(
                    Reason::Stop,
                    Scope::Writes,
                    server.clock.monotonic_us(),
                    u64::MAX,
                    &permit,
                );
            }
            server.replication.outwait(Need::All, Duration::from_secs(1));
        }
    }
    match save_before_stop(server) {
        Ok(_permit) => server.shut_down(),
        Err(_) => {
            tracing::error!("not shutting down, since the save failed; SHUTDOWN NOSAVE does not save");
            server.open_gate(Reason::Stop);
        }
    }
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
    running.control.link().0.spawn(signals.serve(move || shut_down_unless_data_is_lost(&server)));
    loop {
        std::thread::park();
    }
}

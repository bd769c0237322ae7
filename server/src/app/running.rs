//! Starting and stopping a server.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use super::signals::Signals;
use super::takeover;
use super::takeover::Successor;
use crate::cluster::Cluster;
use crate::commands::tables;
use crate::config::Settings;
use crate::exec::{Ending, Server};
use crate::net::{Workers, listen, metrics};
use crate::persistence::Persistence;
use crate::platform::clock::Clock;
use crate::platform::control_plane::ControlPlane;
use crate::platform::threads::Threads;
use crate::platform::{StartError, VERSION, panics};
use crate::services::compression;
use crate::shared::replication_flags::ReplicationFlags;
use crate::{cluster, net, persistence, replication};

/// A running server. Dropping it stops it without saving, joins its threads and frees its ports.
///
/// ```no_run
/// let settings = herdless::settings::from_flags(["herdless", "--port", "7000"])?;
/// let server = herdless::Server::start(settings, herdless::Clock::system())?;
/// server.shutdown()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RunningServer {
    // Dropped in this order, so that the core is freed last, and here.
    threads: Threads,
    control: ControlPlane,
    core: Arc<Server>,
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
        if cluster::descriptors(&settings) > 0
            && (replication::is_configured(&settings) || settings.take_over)
        {
            return Err("replicaof and --take-over are for a server outside a cluster".to_owned().into());
        }
        crate::config::acl_file::load(&mut settings, &tables::COMMANDS)?;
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
        let core = Server::new(tables::parts(), settings, clock, workers.inboxes.clone(), ending)?;
        core.client_ceiling.get_or_init(|| client_ceiling);
        core.flags.set(ReplicationFlags::HANDING_OVER, successor.is_some());
        // From here on, a failure drops the server, which stops what has been started.
        let mut server = RunningServer { threads: Threads::default(), control, core };
        let RunningServer { threads, control, core } = &mut server;
        persistence::warm_start(core, threads)?;
        compression::start(core, threads)?;
        let doors = workers.start(core, threads)?;
        metrics::start(core, metrics_listeners, control.link(), threads)?;
        core.part::<Cluster>().join(core, control.link(), threads)?;
        replication::start(core, threads)?;
        doors.open(core, listeners, threads)?;
        takeover::offer(core, take_over_doors, sockets, control.link())?;
        // Last, since nothing may fail once the other process has let go.
        successor.map(|successor| successor.take_over(core)).transpose()?;
        Ok(server)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.core.settings()
    }

    /// Moves a simulated clock: the monotonic one by `elapsed_ms`, and the wall clock by `wall_ms`.
    pub fn move_clock(&self, elapsed_ms: u64, wall_ms: i64) {
        self.core.clock.advance(elapsed_ms, wall_ms);
        self.core.wake_workers();
    }

    /// Saves if `save` is set, and then stops as dropping does. The error is that of the save.
    pub fn shutdown(self) -> io::Result<()> {
        let _permit = self.core.part::<Persistence>().save_before_stop(&self.core)?;
        self.core.stop();
        Ok(())
    }

    /// What SIGTERM does in the binary: like `SHUTDOWN`, it leaves the server running if the save fails.
    pub fn shut_down(&self) {
        shut_down_unless_data_is_lost(&self.core);
    }
}

impl Drop for RunningServer {
    fn drop(&mut self) {
        self.core.stop();
    }
}

fn shut_down_unless_data_is_lost(core: &Arc<Server>) {
    if core.router.get().is_none() {
        replication::let_replicas_catch_up(core);
    }
    core.part::<Cluster>().hand_keys_over(core);
    match core.part::<Persistence>().save_before_stop(core) {
        Ok(_permit) => core.shut_down(),
        Err(_) => tracing::error!("not shutting down, since the save failed; SHUTDOWN NOSAVE does not save"),
    }
}

/// Like [`RunningServer::start`], for a server that lives as long as the process, and whose `SHUTDOWN` ends that.
pub fn start(settings: Settings, clock: Clock) -> Result<&'static RunningServer, StartError> {
    let server = RunningServer::start_on(ControlPlane::start()?, settings, clock, Ending::Process)?;
    Ok(Box::leak(Box::new(server)))
}

/// Makes this process a server, signals and all. It returns only if the server cannot start.
pub fn run(settings: Settings) -> Result<Infallible, StartError> {
    panics::make_fatal();
    let control = ControlPlane::start()?;
    // Until a take-over is complete, a signal is to end this process at once, which leaves the other one serving.
    let signals = (!settings.take_over).then(|| Signals::catch(control.link())).transpose()?;
    let server = RunningServer::start_on(control, settings, Clock::system(), Ending::Process)?;
    let signals = signals.map_or_else(|| Signals::catch(server.control.link()), Ok)?;
    let (settings, core) = (server.settings(), server.core.clone());
    tracing::info!(
        version = VERSION,
        threads = settings.threads,
        maxmemory = settings.store.max_memory,
        "ready"
    );
    server.control.link().0.spawn(signals.serve(move || shut_down_unless_data_is_lost(&core)));
    loop {
        std::thread::park();
    }
}

//! Everything that a server is made of: its commands, settings, hooks and capabilities.

use std::sync::{Arc, LazyLock};

use super::{diagnostics, info, tags, transactions};
use crate::config::{SettingsTable, general};
use crate::exec::wait::blocking;
use crate::exec::{Family, Hooks, Parts, Table, access as security, advice, delivery};
use crate::net::metrics;
use crate::replication::listener;
use crate::services::{monitors as monitor, scripts as scripting, slowlog};
use crate::shared::registry::Clients;
use crate::shared::replication_flags::SharedFlags;
use crate::shared::{topics as pubsub, trackers as tracking};
use crate::{cluster, commands, persistence, replication};

/// In the order of the reference.
const FAMILIES: &[&[Family]] = &[
    &[commands::leases::FAMILY, tags::FAMILY, commands::rules::FAMILY, advice::FAMILY],
    commands::KEYS,
    commands::COLLECTIONS,
    scripting::FAMILIES,
    &[transactions::FAMILY, commands::pubsub::FAMILY],
    commands::SERVER,
    &[info::FAMILY, diagnostics::FAMILY, security::FAMILY],
    persistence::FAMILIES,
    &[replication::FAMILY],
    cluster::FAMILIES,
];

pub static COMMANDS: LazyLock<Table> = LazyLock::new(|| Table::new(FAMILIES));

pub const SETTINGS: SettingsTable = SettingsTable(&[
    ("Network", general::NETWORK),
    ("Memory", general::MEMORY),
    ("Stampede protection", crate::config::stampede::SETTINGS),
    ("Stampede protection", advice::SETTINGS),
    ("Security", security::settings::<Wired>()),
    ("Limits", general::LIMITS),
    ("Limits", tracking::SETTINGS),
    ("Scripts", scripting::SETTINGS),
    ("Snapshots", persistence::SETTINGS),
    ("Replication", replication::SETTINGS),
    ("Monitoring", crate::config::monitoring::SETTINGS),
    ("Monitoring", crate::config::events::SETTINGS),
    ("Metrics", metrics::SETTINGS),
    ("Cluster", cluster::SETTINGS),
]);

const HOOKS: Hooks = Hooks {
    check_permissions: security::check_permissions,
    may_read_all_keys: security::may_read_all_keys,
    is_permitted: security::is_permitted,
    log_in: security::log_in,
    has_user: security::has_user,
    listener: listener::listener,
    journal: replication::journal,
    seal_journal: replication::seal_journal,
    ask_replicas: replication::ask_replicas,
    deliver_mail: delivery::deliver_mail,
    end_pause: delivery::end_pause,
    serve_blocked_clients: blocking::serve_blocked_clients,
    send_broadcasts: tracking::send_broadcasts,
    feed_monitors: monitor::feed_monitors,
    log_slow: slowlog::log_slow,
    log_spike: slowlog::log_spike,
};

struct Wired;

impl security::AllCommands for Wired {
    fn table() -> &'static Table {
        &COMMANDS
    }
}

/// The parts of one more server.
pub fn parts() -> Parts {
    let (clients, flags) = (Arc::new(Clients::default()), Arc::new(SharedFlags::default()));
    Parts {
        commands: &COMMANDS,
        settings_table: SETTINGS,
        hooks: HOOKS,
        capabilities: vec![
            // The first is the quickest to find, and every journalled write looks for this one.
            Arc::new(replication::Replication::new(flags.clone())),
            Arc::new(pubsub::Subscribers::default()),
            Arc::new(tracking::Trackers::new(clients.clone())),
            Arc::new(blocking::BlockingTurns::default()),
            Arc::new(advice::Adviser::default()),
            Arc::new(tags::Tags),
            Arc::new(scripting::Scripts::default()),
            Arc::new(monitor::Monitors::default()),
            Arc::new(security::DenialLog::default()),
            Arc::new(slowlog::SlowLog::default()),
            Arc::new(cluster::Cluster::default()),
            Arc::new(persistence::Persistence::default()),
        ],
        clients,
        flags,
    }
}

/// The command reference, in Markdown.
pub fn command_reference() -> String {
    crate::exec::table::command_reference(&COMMANDS)
}

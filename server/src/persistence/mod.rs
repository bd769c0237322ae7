//! Snapshots. Nothing is saved.

use crate::Server;
use crate::commands::info::Report;
use crate::context::Context;
use crate::settings::Setting;
use crate::table::Family;

pub const FAMILIES: &[Family] = &[];
pub const SETTINGS: &[Setting] = &[];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug, Default)]
pub struct Options {}

/// What all threads share.
#[derive(Default)]
pub struct Persistence {}

impl Server {
    /// Called after the sockets are bound, before the workers start.
    pub(crate) fn warm_start(&'static self) -> Result<(), crate::StartError> {
        Ok(())
    }

    /// Ends the process after SIGTERM or SIGINT, or returns if that would lose data.
    pub fn shut_down(&'static self) {
        self.leave_cluster();
        tracing::info!("shutting down");
        std::process::exit(0);
    }
}

pub fn info(_: &mut Context<'_>, report: &mut Report) {
    report.field("loading", 0);
}

//! Cluster mode. This server is always a single one.

use crate::Server;
use crate::commands::info::Report;
use crate::context::Context;
use crate::error::Outcome;
use crate::settings::Setting;
use crate::table::{Args, Family, Spec};

pub const FAMILIES: &[Family] = &[];
pub const SETTINGS: &[Setting] = &[];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug, Default)]
pub struct Options {}

/// What all threads share.
#[derive(Default)]
pub struct Cluster {}

impl Server {
    pub(crate) fn mode(&self) -> &'static str {
        "standalone"
    }

    /// Called once the workers run, before connections are accepted.
    pub(crate) fn join_cluster(&'static self) -> Result<(), crate::StartError> {
        Ok(())
    }

    /// Called before the process ends.
    pub(crate) fn leave_cluster(&'static self) {}
}

impl Context<'_> {
    /// Checks that this node serves the command's keys. The thread holds its pass.
    #[inline]
    pub fn route(&mut self, _spec: &'static Spec, _args: Args<'_>) -> Outcome {
        Ok(())
    }

    /// Checks that this node serves all of a transaction's keys.
    pub fn route_together<'k>(&mut self, _keys: impl Iterator<Item = &'k [u8]>) -> Outcome {
        Ok(())
    }

    /// Refuses `what` in cluster mode, which has one database.
    pub fn check_single_database(&self, _what: &str) -> Outcome {
        Ok(())
    }

    pub fn publish_to_peers(&mut self, _channel: &[u8], _message: &[u8]) {}
}

pub fn info(_: &mut Context<'_>, report: &mut Report) {
    report.field("cluster_enabled", 0);
}

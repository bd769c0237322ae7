//! Prometheus metrics. There are none yet.

use crate::settings::Setting;
use crate::{Server, StartError};

pub const SETTINGS: &[Setting] = &[];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug, Default)]
pub struct Options {}

impl Server {
    /// Called once the workers run.
    pub(crate) fn serve_metrics(&'static self) -> Result<(), StartError> {
        Ok(())
    }
}

//! The metrics port: `/metrics` for Prometheus, and `/health`. Neither waits for a worker.

mod catalogue;
mod http;
mod page;
mod probe;

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use http::Response;
use probe::Probe;

use crate::config::value::integer;
use crate::config::{Setting, Settings};
use crate::net::listen::listen;
use crate::{Server, StartError};

pub const SETTINGS: &[Setting] = &[setting!(
    "metrics-port",
    "port",
    metrics.port,
    integer(0..=u16::MAX),
    "Serve /metrics and /health over HTTP on this port of the `bind` addresses, with no log-in; 0 for none."
)];

/// The values of [`SETTINGS`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub port: u16,
}

impl Server {
    /// Called once the workers run.
    pub(crate) fn serve_metrics(&'static self) -> Result<(), StartError> {
        let settings = self.settings();
        if settings.metrics.port == 0 {
            return Ok(());
        }
        let (listeners, probe) = (bind(&settings)?, Probe::start(self)?);
        for listener in listeners {
            let probe = Arc::clone(&probe);
            crate::spawn("metrics", move || http::serve(listener, move |path| respond(self, &probe, path)))?;
        }
        Ok(())
    }
}

fn bind(settings: &Settings) -> Result<Vec<TcpListener>, StartError> {
    let mut listeners = Vec::new();
    for bind in &settings.bind {
        let address = SocketAddr::new(bind.address, settings.metrics.port);
        match listen(&address.into(), settings, || Ok(())) {
            Ok(socket) => {
                tracing::info!(%address, "serving metrics");
                socket.set_nonblocking(false)?;
                listeners.push(socket.into());
            }
            Err(error) if bind.optional && error.kind() != ErrorKind::AddrInUse => {
                tracing::warn!(%address, %error, "skipping an optional address for metrics");
            }
            Err(error) => return Err(format!("metrics-port: cannot listen on {address}: {error}").into()),
        }
    }
    Ok(listeners)
}

fn respond(server: &Server, probe: &Probe, path: &str) -> Response {
    match path {
        "/metrics" => Response {
            content_type: page::CONTENT_TYPE,
            ..Response::new("200 OK", catalogue::render(server, probe))
        },
        "/health" => match probe.trouble() {
            None => Response::new("200 OK", "ok\n"),
            Some(trouble) => Response::new("503 Service Unavailable", format!("{trouble}\n")),
        },
        _ => Response::new("404 Not Found", "try /metrics or /health\n"),
    }
}

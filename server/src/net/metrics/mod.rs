//! The metrics port: `/metrics` for Prometheus, and `/health`. Neither waits for a worker.

mod catalogue;
mod page;
mod probe;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use herdless_http::{self as http, Answer, StatusCode};

use self::probe::Probe;
use crate::config::Settings;
use crate::exec::Server;
use crate::platform::control_plane::ControlLink;
use crate::platform::threads::Threads;

/// The file descriptors that the metrics port may need at once.
pub fn descriptors(settings: &Settings) -> usize {
    if settings.metrics_port == 0 { 0 } else { settings.bind.len() * (http::MAX_CALLERS + 2) }
}

/// Called once the workers run.
pub fn start(
    server: &Arc<Server>,
    listeners: Vec<TcpListener>,
    control: &ControlLink,
    threads: &mut Threads,
) -> io::Result<()> {
    if listeners.is_empty() {
        return Ok(());
    }
    let (probe, _runtime) = (Probe::start(server, threads)?, control.0.enter());
    for listener in listeners {
        let (listener, probe) = (tokio::net::TcpListener::from_std(listener)?, probe.clone());
        let task =
            tokio::spawn(http::serve(listener, move |call| respond(&probe.server, &probe, &call.path)));
        server.stopped.when_set(move || task.abort());
    }
    Ok(())
}

fn respond(server: &Server, probe: &Probe, path: &str) -> Answer {
    match path {
        "/metrics" => Answer {
            content_type: page::CONTENT_TYPE,
            ..Answer::text(StatusCode::OK, catalogue::render(server, probe))
        },
        "/health" => match probe.trouble() {
            None => Answer::text(StatusCode::OK, "ok\n"),
            Some(trouble) => Answer::text(StatusCode::SERVICE_UNAVAILABLE, format!("{trouble}\n")),
        },
        _ => Answer::text(StatusCode::NOT_FOUND, "try /metrics or /health\n"),
    }
}

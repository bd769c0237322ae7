//! Serving the page to its owner alone: on loopback, under a secret path, and only by a loopback name.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::Arc;

use clap::ArgMatches;
use herdless_http::{Answer, Call, StatusCode};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::board::Board;
use super::view;

pub struct Site {
    listener: TcpListener,
    stops: [Signal; 3],
    token: String,
    runtime: Runtime,
}

fn secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Site {
    /// Listens, and prints the page's URL.
    pub fn open(flags: &ArgMatches) -> Result<Site, String> {
        let port = flags.get_one::<u16>("page-port").copied().unwrap_or(0);
        Site::listen(port).map_err(|error| format!("cannot serve the page on 127.0.0.1:{port}: {error}"))
    }

    fn listen(port: u16) -> io::Result<Site> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port)))?;
        let (token, entered) = (secret(), runtime.enter());
        let stops = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        drop(entered);
        writeln!(io::stdout(), "http://{}/{token}/", listener.local_addr()?)?;
        Ok(Site { listener, stops, token, runtime })
    }

    /// Returns when the process is told to stop.
    pub fn serve(self, board: Arc<Board>) {
        let Site { listener, stops: [mut interrupt, mut terminate, mut hangup], token, runtime } = self;
        runtime.block_on(async {
            tokio::select! {
                () = herdless_http::serve(listener, move |call| respond(&board, &token, call)) => {}
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
        });
    }
}

/// Another site can point a name of its own at this address. Any port will do, since a tunnel may change it.
fn is_loopback(host: &str) -> bool {
    let name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].iter().any(|own| name.eq_ignore_ascii_case(own))
}

fn respond(board: &Board, token: &str, call: &Call) -> Answer {
    let (given, file) = call.path.strip_prefix('/').and_then(|path| path.split_once('/')).unwrap_or_default();
    let is_owner = is_loopback(&call.host) && bool::from(given.as_bytes().ct_eq(token.as_bytes()));
    let found = |content_type, body| Answer { content_type, ..Answer::text(StatusCode::OK, body) };
    let nonce = secret();
    let answer = match file {
        _ if !is_owner => Answer::text(StatusCode::FORBIDDEN, "open the whole URL that herdless printed\n"),
        "" => found("text/html; charset=utf-8", page(&nonce)),
        "state.json" => found("application/json", view::render(board)),
        _ => Answer::text(StatusCode::NOT_FOUND, "there is no such page\n"),
    };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let headers = vec![
        ("content-security-policy", policy),
        ("cache-control", "no-store".into()),
        ("referrer-policy", "no-referrer".into()),
        ("x-content-type-options", "nosniff".into()),
        ("cross-origin-resource-policy", "same-origin".into()),
    ];
    Answer { headers, ..answer }
}

fn page(nonce: &str) -> String {
    let (style, script) = (include_str!("page.css"), include_str!("page.js"));
    let parts = format!(
        "<style nonce=\"{nonce}\">{style}</style><script type=\"module\" nonce=\"{nonce}\">{script}</script>"
    );
    include_str!("page.html").replacen("<!-- page.css and page.js -->", &parts, 1)
}

//! As much HTTP as a scraper needs: one `GET` or `HEAD` per connection, within fixed bounds.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// One more closes the oldest, so callers that stall cannot keep a scraper out.
const MAX_CALLERS: usize = 32;
const MAX_REQUEST_BYTES: usize = 16 * 1024;
const MAX_HEADERS: usize = 100;
/// How long one read or write may take.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long to rest after an error that would otherwise repeat at once.
const ERROR_PAUSE: Duration = Duration::from_millis(50);

pub struct Response {
    /// Such as `200 OK`.
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

impl Response {
    pub fn new(status: &'static str, body: impl Into<String>) -> Response {
        Response { status, content_type: "text/plain; charset=utf-8", body: body.into() }
    }

    fn head(&self) -> String {
        let (Response { status, content_type, .. }, length) = (self, self.body.len());
        format!(
            "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {length}\r\n\
             Allow: GET, HEAD\r\nConnection: close\r\n\r\n"
        )
    }

    fn whole(&self) -> String {
        self.head() + &self.body
    }
}

/// Answers callers forever, each on a thread of its own. `respond` is given the path.
pub fn serve(listener: TcpListener, respond: impl Fn(&str) -> Response + Clone + Send + 'static) {
    let mut callers: VecDeque<(Weak<TcpStream>, JoinHandle<io::Result<()>>)> = VecDeque::new();
    for accepted in listener.incoming() {
        callers.retain(|(_, thread)| !thread.is_finished());
        if callers.len() == MAX_CALLERS
            && let Some((stream, thread)) = callers.pop_front()
        {
            // Whatever has become of that caller, its thread ends now.
            let _ = stream.upgrade().map(|stream| stream.shutdown(Shutdown::Both));
            let _ = thread.join();
        }
        let started = accepted.map(Arc::new).and_then(|stream| {
            let (handle, respond) = (Arc::downgrade(&stream), respond.clone());
            Ok((handle, thread::Builder::new().spawn(move || converse(&stream, respond))?))
        });
        match started {
            Ok(caller) => callers.push_back(caller),
            Err(error) => {
                tracing::debug!(%error, "cannot take a call on the metrics port");
                thread::sleep(ERROR_PAUSE);
            }
        }
    }
}

fn converse(mut stream: &TcpStream, respond: impl Fn(&str) -> Response) -> io::Result<()> {
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.write_all(answer(stream, respond)?.as_bytes())?;
    // Closing with input unread would reset the connection, and might lose the answer.
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream.take(MAX_REQUEST_BYTES as u64), &mut io::sink()).map(drop)
}

/// Reads a request, and returns what to send.
fn answer(mut stream: &TcpStream, respond: impl Fn(&str) -> Response) -> io::Result<String> {
    let (mut input, mut filled) = ([0; MAX_REQUEST_BYTES], 0);
    while filled < input.len() {
        match stream.read(&mut input[filled..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => filled += read,
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&input[..filled]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next()).unwrap_or_default();
                return Ok(match request.method {
                    Some("GET") => respond(path).whole(),
                    Some("HEAD") => respond(path).head(),
                    _ => Response::new("405 Method Not Allowed", "use GET\n").whole(),
                });
            }
            Err(httparse::Error::TooManyHeaders) => break,
            Err(error) => return Ok(Response::new("400 Bad Request", format!("{error}\n")).whole()),
        }
    }
    let limits = format!("the limits are {MAX_REQUEST_BYTES} bytes and {MAX_HEADERS} headers\n");
    Ok(Response::new("431 Request Header Fields Too Large", limits).whole())
}

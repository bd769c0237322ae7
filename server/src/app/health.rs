//! `herdless health`: a container's health check, which is told neither the port nor a password.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use clap::{Arg, Command, value_parser};

use super::takeover::running_addresses;

const PATIENCE: Duration = Duration::from_secs(3);

pub fn command() -> Command {
    let port = Arg::new("port")
        .short('p')
        .value_name("port")
        .value_parser(value_parser!(u16))
        .help("Asks only this port's server");
    Command::new("health")
        .bin_name("herdless health")
        .about("Succeeds if the servers on this host answer")
        .arg(port)
}

/// Runs it with the arguments after its name. `--help` and bad ones print and exit.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> Result<(), String> {
    let port = command().no_binary_name(true).get_matches_from(arguments).remove_one::<u16>("port");
    let mut addresses = running_addresses().map_err(|error| format!("cannot look for servers: {error}"))?;
    addresses.retain(|address| port.is_none_or(|port| port == address.port()));
    if addresses.is_empty() {
        return Err("no server listens on TCP".into());
    }
    addresses.sort_by_key(SocketAddr::port);
    // One address is enough, since `bind` may name some that the host lacks.
    for server in addresses.chunk_by(|one, other| one.port() == other.port()) {
        if !server.iter().any(|address| ping(address).is_ok()) {
            return Err(format!("the server on port {} does not answer", server[0].port()));
        }
    }
    Ok(())
}

/// A refusal, such as `NOAUTH` or an alert of TLS, also shows that a worker runs.
fn ping(address: &SocketAddr) -> io::Result<()> {
    let mut stream = TcpStream::connect_timeout(address, PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"PING\r\n")?;
    stream
        .read(&mut [0; 1024])
        .and_then(|count| if count > 0 { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) })
}

//! Where the two processes meet: an abstract Unix socket for each address, which like a port needs no file and is
//! gone with its process. Anyone can call there, so both sides ask the kernel who the other is.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use socket2::{SockAddr, Socket};

use crate::config::Settings;
use crate::net::listen;
use crate::net::listen::Inherited;

const NAME: &str = "herdless/take-over/";
/// The most that the kernel passes at once.
const MAX_SOCKETS: usize = 253;

/// The addresses by which a server with these settings is known.
pub fn addresses(settings: &Settings) -> Vec<SocketAddr> {
    let port = [settings.port, settings.security.tls.port].into_iter().find(|port| *port != 0);
    port.into_iter()
        .flat_map(|port| settings.bind.iter().map(move |bind| SocketAddr::new(bind.address, port)))
        .collect()
}

pub fn door_of(address: SocketAddr) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0{NAME}{address}"))
}

/// The addresses of all servers in this network namespace.
pub fn running_addresses() -> io::Result<Vec<SocketAddr>> {
    let sockets = std::fs::read("/proc/net/unix")?;
    Ok(String::from_utf8_lossy(&sockets)
        .lines()
        .filter_map(|line| line.split_once(NAME)?.1.parse().ok())
        .collect())
}

/// For the doors, a copy of each listening socket, a caller and its side channel.
pub fn descriptors(settings: &Settings, listeners: usize) -> usize {
    2 * addresses(settings).len() + listeners + 3
}

/// A server starts without a door that it cannot have.
pub fn open_doors(settings: &Settings, inherited: &mut Inherited) -> Vec<Socket> {
    let open = |address| {
        let opened = door_of(address).and_then(|door| listen::listen(&door, settings, inherited, || Ok(())));
        opened
            .inspect_err(|error| tracing::warn!(%address, %error, "--take-over will not find this server"))
            .ok()
    };
    addresses(settings).into_iter().filter_map(open).collect()
}

/// The process at the other end, if it runs as this one's user.
#[cfg(target_os = "linux")]
pub fn own_users_process(stream: &UnixStream) -> io::Result<Option<u32>> {
    let peer = rustix::net::sockopt::socket_peercred(stream)?;
    Ok((peer.uid == rustix::process::geteuid()).then_some(peer.pid.as_raw_pid() as u32))
}

#[cfg(not(target_os = "linux"))]
pub fn own_users_process(_: &UnixStream) -> io::Result<Option<u32>> {
    Err(io::Error::other("it needs Linux"))
}

pub fn send_with_sockets(
    stream: &UnixStream,
    byte: u8,
    sockets: &[Socket],
    side: &UnixStream,
) -> io::Result<()> {
    let descriptors: Vec<_> = sockets.iter().map(AsFd::as_fd).chain([side.as_fd()]).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
        return Err(io::Error::other(format!("there are more than {MAX_SOCKETS} listening sockets")));
    }
    rustix::net::sendmsg(stream, &[IoSlice::new(&[byte])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The byte is 0 if the other side has gone.
pub fn receive_with_sockets(stream: &UnixStream) -> io::Result<(u8, Vec<Socket>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_SOCKETS))];
    let (mut control, mut byte, mut sockets) = (RecvAncillaryBuffer::new(&mut space), [0], Vec::new());
    rustix::net::recvmsg(stream, &mut [IoSliceMut::new(&mut byte)], &mut control, RecvFlags::empty())?;
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            sockets.extend(descriptors.map(Socket::from));
        }
    }
    sockets.iter().try_for_each(|socket| socket.set_cloexec(true))?;
    Ok((byte[0], sockets))
}

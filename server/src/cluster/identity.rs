//! The address by which the cluster knows this node, and what else it says of itself.

use std::net::{IpAddr, ToSocketAddrs, UdpSocket};

use herdless_cluster::{Address, Profile};

use crate::config::Settings;

fn first_given(ports: [u16; 2]) -> Option<u16> {
    ports.into_iter().find(|port| *port != 0)
}

fn announced_tls_port(settings: &Settings) -> Option<u16> {
    first_given([settings.cluster.announce_tls_port, settings.security.tls.port])
}

/// The TLS port stands in where there is no other, and in a fixed list whose nodes speak TLS.
fn announced_port(settings: &Settings) -> u16 {
    let options = &settings.cluster;
    let plain = first_given([options.announce_port, settings.port]);
    let plain = plain.filter(|_| options.nodes.is_empty() || !options.uses_tls);
    plain.or(announced_tls_port(settings)).unwrap_or(0)
}

fn listens_on(settings: &Settings, ip: IpAddr) -> bool {
    // Only an address of this machine can be bound.
    let is_local = || UdpSocket::bind((ip, 0)).is_ok();
    settings.bind.iter().any(|bind| bind.address == ip || bind.address.is_unspecified() && is_local())
}

/// This node's entry in `cluster-nodes`: the one with its port or, among several, with its address.
pub fn find_in_list(settings: &Settings) -> Result<Address, String> {
    let (host, port) = (&settings.cluster.announce_host, announced_port(settings));
    let mut entries: Vec<&Address> = settings.cluster.nodes.iter().collect();
    entries.retain(|entry| entry.port == port && (host.is_empty() || entry.host == *host));
    if entries.len() > 1 {
        entries.retain(|entry| {
            let mut resolved = (&*entry.host, port).to_socket_addrs().into_iter().flatten();
            resolved.any(|address| listens_on(settings, address.ip()))
        });
    }
    match entries[..] {
        [entry] => Ok(entry.clone()),
        _ => Err(format!(
            "cannot tell which of cluster-nodes is this node, on port {port}: \
             name its entry with cluster-announce-ip and cluster-announce-port"
        )),
    }
}

/// The address to register in etcd.
pub fn announced(settings: &Settings) -> Result<Address, String> {
    let bound = settings.bind.first().map(|bind| bind.address).filter(|ip| !ip.is_unspecified());
    let chosen = Some(settings.cluster.announce_host.clone()).filter(|host| !host.is_empty());
    let host = chosen.or(bound.map(|ip| ip.to_string()));
    let host = host.ok_or("a node that listens on all addresses needs cluster-announce-ip")?;
    Ok(Address { host, port: announced_port(settings) })
}

pub fn profile(settings: &Settings, address: &Address) -> Profile {
    let options = &settings.cluster;
    let host = if options.host.is_empty() { &address.host } else { &options.host }.clone();
    Profile { host, tls_port: announced_tls_port(settings), replicas: options.replicas, leaving: false }
}

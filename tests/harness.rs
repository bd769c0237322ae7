//! A server inside the test's process, on real sockets, whose clock moves only when told to.

use herdless::{Clock, Server, settings};
use herdless_testkit::{Client, encode, eventually, free_port};

/// The wall clock at the start: 2030-01-01.
pub const START_MS: i64 = 1_893_456_000_000;

pub struct Simulated {
    pub port: u16,
    server: Server,
}

impl Simulated {
    /// Starts a server with two threads and these flags, separated by spaces.
    pub fn start(flags: &str) -> Simulated {
        let port = free_port();
        let line = format!("herdless --threads 2 --port {port} {flags}");
        let settings = settings::from_flags(line.split_whitespace()).unwrap();
        Simulated { port, server: Server::start(settings, Clock::simulated(START_MS)).unwrap() }
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.port)
    }

    /// Lets time pass.
    pub fn advance(&self, ms: u64) {
        self.server.move_clock(ms, ms as i64);
    }

    /// Moves the wall clock alone.
    pub fn jump_wall_clock(&self, ms: i64) {
        self.server.move_clock(0, ms);
    }

    /// Waits until a field of `INFO` has this value.
    #[track_caller]
    pub fn await_info(&self, field: &str, value: impl ToString) {
        let (mut client, value) = (self.connect(), value.to_string());
        eventually(&format!("{field} is {value}"), || client.info(field) == value);
    }

    /// Sends a command, or a pipeline, from a new connection, and waits until it is blocked.
    #[track_caller]
    pub fn blocked_in(&self, command: &str) -> Client {
        let before: usize = self.connect().info("blocked_clients").parse().unwrap();
        let mut client = self.connect();
        if command.contains("; ") {
            send_pipeline(&mut client, command)
        } else {
            client.send(command)
        }
        self.await_info("blocked_clients", before + 1);
        client
    }
}

/// Runs lines of `command => reply` on one connection.
#[track_caller]
pub fn transcript(client: &mut Client, lines: &str) {
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (command, reply) = line.split_once(" => ").expect("a command and its reply");
        client.check(command.trim(), reply.trim());
    }
}

/// Sends commands, separated by `; `, in one write.
pub fn send_pipeline(client: &mut Client, commands: &str) {
    let encoded = |command: &str| encode(&command.split(' ').collect::<Vec<_>>());
    client.send_bytes(&commands.split("; ").flat_map(encoded).collect::<Vec<_>>());
}

/// The replies to [`send_pipeline`], separated alike.
#[track_caller]
pub fn read_pipeline(client: &mut Client, commands: &str) -> String {
    commands.split("; ").map(|_| client.read().to_string()).collect::<Vec<_>>().join("; ")
}

#[track_caller]
pub fn pipeline(client: &mut Client, commands: &str) -> String {
    send_pipeline(client, commands);
    read_pipeline(client, commands)
}

/// Has `auto-protect` take up a shape of pages.
pub fn teach_pages(client: &mut Client) {
    (100..124).for_each(|id| {
        transcript(client, &format!("GET page:{{foo}}:{id} => nil\n SET page:{{foo}}:{id} v => +OK"))
    });
}

/// Whether such a page falls under a rule.
pub fn protects_pages(client: &mut Client) -> bool {
    client.check("GET page:{foo}:1", "nil");
    client.run("XINSPECT page:{foo}:1").field("rule").to_string() != "nil"
}

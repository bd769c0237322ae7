//! A blocking client that sends exactly what it is told to.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;

use crate::{PATIENCE, Reply};

/// One request as bytes.
pub fn encode(args: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", args.len()).into_bytes();
    for arg in args {
        bytes.extend(format!("${}\r\n", arg.as_ref().len()).bytes());
        bytes.extend(arg.as_ref());
        bytes.extend(b"\r\n");
    }
    bytes
}

/// A connection to a server on loopback.
pub struct Client {
    stream: BufReader<TcpStream>,
}

impl Client {
    #[track_caller]
    pub fn connect(port: u16) -> Client {
        Client::try_connect(port).expect("connect")
    }

    pub fn try_connect(port: u16) -> io::Result<Client> {
        let stream = TcpStream::connect(("127.0.0.1", port))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Client { stream: BufReader::new(stream) })
    }

    pub fn socket(&self) -> &TcpStream {
        self.stream.get_ref()
    }

    #[track_caller]
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.socket().write_all(bytes).expect("send");
    }

    /// Sends a command written with a shell's quoting, and does not wait for its reply.
    #[track_caller]
    pub fn send(&mut self, command: &str) {
        self.send_bytes(&encode(&shlex::split(command).expect("balanced quotes")));
    }

    /// Whether a reply has started to arrive.
    pub fn has_input(&mut self) -> bool {
        self.socket().set_nonblocking(true).expect("a live socket");
        let arrived = self.stream.fill_buf().is_ok();
        self.socket().set_nonblocking(false).expect("a live socket");
        arrived
    }

    pub fn try_read(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.stream)
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        self.try_read().expect("a reply")
    }

    pub fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> io::Result<Reply> {
        self.socket().write_all(&encode(args))?;
        self.try_read()
    }

    #[track_caller]
    pub fn call(&mut self, args: &[impl AsRef<[u8]>]) -> Reply {
        self.try_call(args).expect("a reply")
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> Reply {
        self.send(command);
        self.read()
    }

    /// Runs a command that only sets the scene. Any reply will do but an error.
    #[track_caller]
    pub fn prepare(&mut self, command: &str) {
        let reply = self.run(command);
        assert!(!matches!(reply, Reply::Error(_)), "{command} was answered with {reply}");
    }

    /// Runs `command` and compares its reply's short form.
    #[track_caller]
    pub fn check(&mut self, command: &str, expected: &str) {
        assert_eq!(self.run(command).to_string(), expected, "reply to {command}");
    }

    /// Compares the short form of the next reply or push.
    #[track_caller]
    pub fn expect(&mut self, expected: &str) {
        assert_eq!(self.read().to_string(), expected);
    }

    /// Asserts that the server closes the connection with nothing more to say.
    #[track_caller]
    pub fn expect_closed(&mut self) {
        use io::ErrorKind::{ConnectionReset, UnexpectedEof};
        match self.try_read() {
            Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset) => {}
            other => panic!("expected a closed connection, got {other:?}"),
        }
    }

    /// One field of `INFO everything`.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        self.info_in("everything", field)
    }

    /// One field of one section, which is quicker.
    #[track_caller]
    pub fn info_in(&mut self, section: &str, field: &str) -> String {
        self.call(&["INFO", section]).info_field(field)
    }
}

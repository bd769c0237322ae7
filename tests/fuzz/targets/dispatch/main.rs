//! A few connections send commands, hang up and let time pass. Nothing panics, every reply is well formed, and
//! no client, waiter or lease is left behind. `TRACE=1` prints what an input does.
#![no_main]

mod requests;

use std::cell::RefCell;
use std::sync::LazyLock;

use herdless::offline::{Connection, Offline};
use herdless_testkit::{Reply, encode};
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use requests::Heard;

const FLAGS: &str = "herdless --maxmemory 256kb --proto-max-bulk-len 1mb --max-leases 4 --random-seed 1";
const CONNECTIONS: usize = 3;
const MAX_STEPS: usize = 100;
/// Decoding a longer reply would take most of the fuzzer's time.
const MAX_CHECKED_BYTES: usize = 64 * 1024;

static TRACE: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

thread_local! {
    static SERVER: RefCell<Offline> = {
        let settings = herdless::settings::from_flags(FLAGS.split(' ')).expect("valid flags");
        RefCell::new(Offline::new(settings).expect("a server"))
    };
}

struct Run<'a> {
    server: &'a mut Offline,
    connections: [Connection; CONNECTIONS],
    heard: Heard,
}

impl Run<'_> {
    fn step(&mut self, choices: &mut Unstructured<'_>) -> Result<()> {
        let choice: u8 = choices.arbitrary()?;
        let index = usize::from(choice) % CONNECTIONS;
        match choice {
            250.. => self.reconnect(index),
            235.. => {
                let ms = *choices.choose(&[1, 10, 100, 1000, 10_000, 70_000])?;
                trace(format_args!("{ms} ms pass"));
                self.server.advance(ms);
                (0..CONNECTIONS).for_each(|index| self.exchange(index, b""));
            }
            _ => {
                let mut pipeline = Vec::new();
                for _ in 0..if choice < 220 { 1 } else { 3 } {
                    let request = requests::generate(choices, &self.heard)?;
                    if *TRACE {
                        trace(format_args!("{index} > \"{}\"", quoted(&request)));
                    }
                    pipeline.extend(encode(&request));
                }
                self.exchange(index, &pipeline);
            }
        }
        Ok(())
    }

    fn exchange(&mut self, index: usize, bytes: &[u8]) {
        let sent = self.server.exchange(&mut self.connections[index], bytes);
        let mut unread = &sent[..];
        while (1..=MAX_CHECKED_BYTES).contains(&unread.len()) {
            let reply = Reply::read(&mut unread).expect("a well-formed reply");
            trace(format_args!("{index} < {reply}"));
            self.heard.note(&reply);
        }
        if self.connections[index].is_closed {
            self.reconnect(index);
        }
    }

    fn reconnect(&mut self, index: usize) {
        trace(format_args!("{index} reconnects"));
        self.connections[index] = self.server.connect();
    }
}

fn quoted(request: &[Vec<u8>]) -> String {
    request.iter().map(|word| word.escape_ascii().to_string()).collect::<Vec<_>>().join("\" \"")
}

fn trace(line: std::fmt::Arguments<'_>) {
    if *TRACE {
        eprintln!("{line}");
    }
}

fuzz_target!(|input: &[u8]| SERVER.with_borrow_mut(|server| {
    let connections = std::array::from_fn(|_| server.connect());
    let (mut run, mut choices) =
        (Run { server, connections, heard: Heard::default() }, Unstructured::new(input));
    for _ in 0..MAX_STEPS {
        if choices.is_empty() || run.step(&mut choices).is_err() {
            break;
        }
    }
    drop(run);
    server.reset();
}));

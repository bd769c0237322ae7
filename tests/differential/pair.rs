//! The two servers, driven in step.

use std::fmt;

use herdless_testkit::{Client, Process, Reply, encode};

use super::compare::{same, same_frames, sorted};
use super::repeatable::Command;
use super::words::{self, Args};

const MARK: &str = "end-of-step";

#[derive(Clone)]
pub struct Step {
    pub client: usize,
    pub args: Args,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let args: Vec<_> = self.args.iter().map(|arg| format!("\"{}\"", arg.escape_ascii())).collect();
        write!(f, "client {}: {:.400}", self.client, args.join(" "))
    }
}

pub struct Difference {
    pub step: usize,
    pub command: String,
    pub detail: String,
}

/// One server with two clients, and a third that hears its keyspace events.
struct Side {
    clients: [Client; 2],
    listener: Client,
    control: Client,
}

/// Reads up to the reply or message that carries the mark.
fn read_to_mark(client: &mut Client) -> Vec<Reply> {
    let mark = Reply::Bulk(MARK.into());
    let is_mark =
        |frame: &Reply| *frame == mark || matches!(frame, Reply::Array(items) if items.last() == Some(&mark));
    std::iter::repeat_with(|| client.read()).take_while(|frame| !is_mark(frame)).collect()
}

impl Side {
    fn connect(server: &Process) -> Side {
        let (mut listener, mut control) = (server.connect(), server.connect());
        listener.prepare("PSUBSCRIBE __key*");
        control.check("CONFIG SET notify-keyspace-events KEAn", "+OK");
        Side { clients: [server.connect(), server.connect()], listener, control }
    }

    fn reset(&mut self) {
        for client in &mut self.clients {
            client.send("RESET");
            while client.read() != Reply::Status("RESET".into()) {}
        }
        self.control.check("FLUSHALL", "+OK");
        self.control.run("SCRIPT FLUSH");
        self.events();
    }

    /// All that a client has been sent so far. It must not be in a transaction.
    fn drain(&mut self, client: usize) -> Vec<Reply> {
        self.clients[client].send_bytes(&encode(&["PING", MARK]));
        read_to_mark(&mut self.clients[client])
    }

    /// The keyspace events since the last call.
    fn events(&mut self) -> Vec<String> {
        self.listener.send_bytes(&encode(&["PING", MARK]));
        let events = read_to_mark(&mut self.listener);
        let mut events: Vec<_> =
            events.iter().map(|event| format!("{} {}", event.items()[2], event.items()[3])).collect();
        // Where `new` falls among the events of a command's other keys is an accident.
        events.sort_by_key(|event| !event.contains("new'"));
        events
    }

    /// Follows a SCAN from its first page to its end.
    fn whole_scan(&mut self, step: &Step, mut page: Reply) -> Vec<Vec<Reply>> {
        let command = Command::new(&step.args);
        let has_values = command.name() == "ZSCAN" || command.name() == "HSCAN" && !command.has("NOVALUES");
        let (mut args, mut found) = (step.args.clone(), Vec::new());
        loop {
            for item in page.items()[1].items().chunks(1 + usize::from(has_values)) {
                found.push(match item {
                    // Redis spells a score in two ways, depending on the set's size.
                    [member, score] if command.name() == "ZSCAN" => {
                        let score: f64 = score.text().parse().expect("a score");
                        vec![member.clone(), Reply::Double((score + 0.0).to_string())]
                    }
                    _ => item.to_vec(),
                });
            }
            if page.items()[0].bytes() == b"0" {
                found.sort();
                found.dedup();
                return found;
            }
            args[command.cursor_index()] = page.items()[0].bytes().to_vec();
            page = self.clients[step.client].call(&args);
        }
    }
}

fn differ(what: &str, ours: impl fmt::Debug, theirs: impl fmt::Debug) -> Result<(), String> {
    let (ours, theirs) = (format!("{ours:?}"), format!("{theirs:?}"));
    let common = ours.chars().zip(theirs.chars()).take_while(|(a, b)| a == b).count();
    let excerpt = |text: &str| text.chars().skip(common.saturating_sub(200)).take(500).collect::<String>();
    Err(format!("  {what}\n    herdless: {}\n    Redis:    {}", excerpt(&ours), excerpt(&theirs)))
}

fn equal<T: PartialEq + fmt::Debug>(what: &str, [ours, theirs]: [T; 2]) -> Result<(), String> {
    if ours == theirs { Ok(()) } else { differ(what, ours, theirs) }
}

pub struct Pair {
    /// herdless, then Redis.
    sides: [Side; 2],
    /// What each client has queued, if it is in a transaction.
    queued: [Option<Vec<Command>>; 2],
    /// Whether a client may be sent more than one frame per command.
    has_pushes: bool,
    _servers: [Process; 2],
}

impl Pair {
    pub fn start() -> Pair {
        // Redis times out blocked clients only as often as `hz` says.
        let redis = Process::redis("redis-server", &["--hz", "500", "--maxmemory-policy", "volatile-lru"]);
        let servers = [Process::herdless(&["--threads", "2"]), redis];
        Pair {
            sides: servers.each_ref().map(Side::connect),
            queued: [None, None],
            has_pushes: false,
            _servers: servers,
        }
    }

    /// Runs the steps on empty servers, and then compares their keys.
    pub fn run(&mut self, steps: &[Step]) -> Result<(), Difference> {
        self.sides.iter_mut().for_each(Side::reset);
        (self.queued, self.has_pushes) = ([None, None], false);
        for (index, step) in steps.iter().enumerate() {
            let command = Command::new(&step.args).name().to_owned();
            self.step(step).map_err(|detail| Difference { step: index, command, detail })?;
        }
        self.compare_keyspaces().map_err(|detail| Difference {
            step: steps.len(),
            command: String::new(),
            detail,
        })
    }

    fn call(&mut self, client: usize, args: &[impl AsRef<[u8]>]) -> [Reply; 2] {
        self.sides.iter_mut().for_each(|side| side.clients[client].send_bytes(&encode(args)));
        self.sides.each_mut().map(|side| side.clients[client].read())
    }

    fn has_mixed_scores(&mut self, client: usize, key: &[u8]) -> bool {
        let [lowest, highest] = [b"0".as_slice(), b"-1"].map(|rank| {
            let [_, reply] = self.call(client, &[b"ZRANGE", key, rank, rank, b"WITHSCORES"]);
            reply.to_string().rsplit(' ').next().map(str::to_owned)
        });
        lowest != highest
    }

    fn step(&mut self, step: &Step) -> Result<(), String> {
        let (client, command) = (step.client, Command::new(&step.args));
        let is_direct = self.queued[client].is_none() && !Command::is_relayed(&step.args);
        let lex_key = command.lex_key().and_then(|index| step.args.get(index));
        if !command.is_repeatable(is_direct)
            || lex_key.is_some_and(|key| !is_direct || self.has_mixed_scores(client, key))
        {
            return Ok(());
        }
        self.has_pushes |= command.name().ends_with("SUBSCRIBE") || command.arg(1) == "TRACKING";
        if self.has_pushes {
            return self.step_with_pushes(step, &command);
        }
        let [ours, theirs] = self.call(client, &step.args);
        let agree = match (&self.queued[client], &ours, &theirs) {
            (Some(queued), Reply::Array(ours), Reply::Array(theirs)) => {
                ours.len() == theirs.len()
                    && queued.iter().zip(ours).zip(theirs).all(|((c, a), b)| same(c, a, b))
            }
            _ => same(&command, &ours, &theirs),
        };
        if !agree {
            return differ("reply", ours, theirs);
        }
        let mut events = self.sides.each_mut().map(Side::events);
        // Redis sends no event if BITFIELD pads a string and then refuses every write.
        if self.queued[client].iter().flatten().chain([&command]).any(|command| command.has("FAIL")) {
            events.iter_mut().for_each(|events| events.retain(|event| !event.contains("setbit'")));
        }
        equal("keyspace events", events)?;
        match (command.name(), &theirs) {
            (_, Reply::Status(status)) if status == "QUEUED" => {
                self.queued[client].as_mut().unwrap().push(command)
            }
            ("MULTI", Reply::Status(_)) => self.queued[client] = Some(Vec::new()),
            ("EXEC", _) | ("DISCARD", Reply::Status(_)) => self.queued[client] = None,
            ("SPOP", Reply::Bulk(_) | Reply::Array(_) | Reply::Set(_)) => {
                self.pop_the_same(step, [ours, theirs])?
            }
            (name, Reply::Array(_))
                if name.ends_with("SCAN") && is_direct && command.arg(command.cursor_index()) == "0" =>
            {
                equal(
                    "whole scan",
                    [self.sides[0].whole_scan(step, ours), self.sides[1].whole_scan(step, theirs)],
                )?;
            }
            _ => {}
        }
        Ok(())
    }

    fn step_with_pushes(&mut self, step: &Step, command: &Command) -> Result<(), String> {
        self.sides.iter_mut().for_each(|side| side.clients[step.client].send_bytes(&encode(&step.args)));
        for client in [step.client, 1 - step.client] {
            // Redis broadcasts invalidations after a batch's replies, so it takes a second round trip.
            let [ours, theirs] =
                self.sides.each_mut().map(|side| [side.drain(client), side.drain(client)].concat());
            if !same_frames(command, &ours, &theirs) {
                return differ(&format!("frames for client {client}"), ours, theirs);
            }
        }
        equal("keyspace events", self.sides.each_mut().map(Side::events))
    }

    /// After SPOP, puts back what each server popped, and removes Redis's choice from both.
    fn pop_the_same(&mut self, step: &Step, popped: [Reply; 2]) -> Result<(), String> {
        let key = &step.args[1][..];
        if self.call(step.client, &[b"EXISTS", key])[1] == Reply::Int(0) {
            return equal("popped members", popped.map(|reply| sorted(&reply, 1)));
        }
        let with_members = |name: &str, reply: &Reply| -> Args {
            let members =
                if let Reply::Bulk(_) = reply { std::slice::from_ref(reply) } else { reply.items() };
            [name.as_bytes(), key]
                .into_iter()
                .chain(members.iter().map(Reply::bytes))
                .map(Vec::from)
                .collect()
        };
        let restored =
            [0, 1].map(|i| self.sides[i].clients[step.client].call(&with_members("SADD", &popped[i])));
        equal("members put back", restored)?;
        equal("members removed", self.call(step.client, &with_members("SREM", &popped[1])))?;
        equal("keyspace events", self.sides.each_mut().map(Side::events))
    }

    fn compare_keyspaces(&mut self) -> Result<(), String> {
        let mut ask = |args: Args| {
            let [ours, theirs] = self.sides.each_mut().map(|side| side.control.call(&args));
            if !same(&Command::new(&args), &ours, &theirs) {
                differ(&format!("at the end, {}", Step { client: 2, args }), &ours, &theirs)?;
            }
            Ok::<_, String>(theirs)
        };
        for database in [0, 1, 15] {
            ask(words::split(&format!("SELECT {database}")))?;
            for key in ask(words::split("KEYS *"))?.items() {
                let about_key = |command: &str| {
                    let mut args = words::split(command);
                    args.insert(1, key.bytes().to_vec());
                    args
                };
                let read = match &*ask(about_key("TYPE"))?.text() {
                    "hash" => "HGETALL",
                    "set" => "SMEMBERS",
                    "zset" => "ZRANGE 0 -1 WITHSCORES",
                    "list" => "LRANGE 0 -1",
                    "stream" => "XRANGE - +",
                    _ => "GET",
                };
                ask(about_key(read))?;
                ask(about_key("PEXPIRETIME"))?;
            }
        }
        Ok(())
    }
}

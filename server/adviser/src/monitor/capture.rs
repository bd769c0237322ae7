//! A bounded record of what `MONITOR` showed. It keeps no value.

use foldhash::{HashMap, HashSet};
use herdless_advice::{Read, shares_its_socket};

use super::line::{Effect, Line};

/// Counted roughly, and without the slack of growing tables.
const MAX_BYTES: usize = 128 << 20;
const BYTES_PER_NAME: usize = 96;

/// What one command did to one key.
pub struct Step {
    pub unix_us: u64,
    /// Keys and clients are numbered as they appear.
    pub key: u32,
    pub client: u32,
    pub effect: Effect,
}

impl Step {
    fn change_read(&mut self, change: impl FnOnce(Read) -> Read) {
        if let Effect::Read(read) = &mut self.effect {
            *read = change(*read);
        }
    }
}

/// A key whose `PTTL` is wanted.
pub struct Question {
    pub number: u32,
    pub db: u32,
    pub key: Vec<u8>,
}

#[derive(Default)]
pub struct Capture {
    pub commands: u64,
    pub steps: Vec<Step>,
    /// The number of each database's keys.
    pub keys: HashMap<(u32, Box<[u8]>), u32>,
    /// Each client's number, and whether it is in a transaction.
    clients: HashMap<String, (u32, bool)>,
    /// A script's commands follow the line of the client that runs it.
    last_client: u32,
    /// The first step of the transaction that is being shown, and its key for as long as it only reads one.
    transaction: Option<(usize, Option<Vec<u8>>)>,
    name_bytes: usize,
}

impl Capture {
    pub fn is_full(&self) -> bool {
        self.name_bytes + self.steps.len() * size_of::<Step>() > MAX_BYTES
    }

    /// Takes a line, and gives the keys whose state it needs and does not tell.
    pub fn add(&mut self, text: &str) -> Vec<Question> {
        let Some(line) = Line::parse(text) else { return Vec::new() };
        self.commands += 1;
        let is_nested = line.source == "lua" || self.hear_client(&line);
        if line.name == b"MULTI" {
            self.transaction = None;
        } else if is_nested {
            let (_, key) = self.transaction.get_or_insert((self.steps.len(), line.key_read().map(Vec::from)));
            key.take_if(|key| line.source == "lua" || line.key_read() != Some(key));
        } else if let Some((first, Some(_))) = self.transaction.take() {
            self.steps[first..].iter_mut().for_each(|step| step.change_read(|_| Read::Get));
        }
        let mut questions = Vec::new();
        for (key, mut effect) in line.effects() {
            let next = self.keys.len() as u32;
            let number = *self.keys.entry((line.db, key.into())).or_insert(next);
            if number == next {
                self.name_bytes += key.len() + BYTES_PER_NAME;
                if matches!(effect, Effect::Read(_) | Effect::Expire(_) | Effect::Asked) {
                    questions.push(Question { number, db: line.db, key: key.into() });
                }
            }
            if is_nested && matches!(effect, Effect::Read(_)) {
                effect = Effect::Read(Read::Unprotectable);
            }
            // A hash is read or filled by several commands at once.
            let is_same =
                |last: &Step| (last.key, last.client, last.effect) == (number, self.last_client, effect);
            if !(line.name.starts_with(b"H") && self.steps.last().is_some_and(is_same)) {
                self.steps.push(Step {
                    unix_us: line.unix_us,
                    key: number,
                    client: self.last_client,
                    effect,
                });
            }
        }
        questions
    }

    /// Takes the server's `CLIENT LIST`, which shows whose reads are on a shared socket.
    pub fn add_libraries(&mut self, list: &str) {
        let number_if_shared = |line: &str| {
            let field = |name| line.split(' ').find_map(|field| field.strip_prefix(name));
            self.clients.get(field("addr=")?).filter(|_| field("lib-name=").is_some_and(shares_its_socket))
        };
        let shared: HashSet<u32> =
            list.lines().filter_map(number_if_shared).map(|(number, _)| *number).collect();
        for step in self.steps.iter_mut().filter(|step| shared.contains(&step.client)) {
            step.change_read(|read| match read {
                Read::Get => Read::Pipelined,
                Read::Mget => Read::PipelinedMget,
                other => other,
            });
        }
    }

    /// Says whether the client is in a transaction.
    fn hear_client(&mut self, line: &Line<'_>) -> bool {
        let next = self.clients.len() as u32;
        let (number, in_transaction) = self.clients.entry(line.source.into()).or_insert((next, false));
        self.name_bytes += if *number == next { BYTES_PER_NAME } else { 0 };
        self.last_client = *number;
        match &line.name[..] {
            b"MULTI" => *in_transaction = true,
            b"EXEC" | b"DISCARD" | b"RESET" => *in_transaction = false,
            _ => {}
        }
        *in_transaction
    }
}

//! The journal's format, and input that is not what it should be.

use herdless::offline::{Connection, Offline};
use herdless_testkit::encode;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// What a primary sent for `COMMANDS`, in the format `herdless-1`.
const SAMPLE: &[u8] = include_bytes!("samples/journal-1.bin");
const COMMANDS: &[&str] = &[
    "SET gone 1",
    "FLUSHALL",
    "SET plain text PX 9000",
    "XRULE SET page* GRACE 500",
    "XSET tagged 1 PX 9000 GRACE 7000 TAGS 1 t",
    "XSETNIL missing PX 9000",
    "XTAG STALE t",
    "RPUSH list a b c",
    "COPY list copy",
    "PEXPIRE copy 8000",
    "LPOP list",
    "HSETEX hash PX 1 FIELDS 1 short v",
    "HSET hash long v",
    "SET elsewhere 1",
    "MOVE elsewhere 1",
    "SWAPDB 1 2",
];
const OUTCOME: &[(&str, &str)] = &[
    ("EXISTS gone elsewhere tagged", ":0"),
    ("PTTL plain", ":9000"),
    ("LEASE missing", "*5 $-1 $3 use $5 fresh $-1 :9000"),
    ("XSTALE tagged", ":1"),
    ("LRANGE list 0 -1", "*2 $1 b $1 c"),
    ("PTTL copy", ":8000"),
    ("HKEYS hash", "*1 $4 long"),
    ("XRULE DEL page*", ":1"),
    ("SELECT 2", "+OK"),
    ("GET elsewhere", "$1 1"),
];

fn offline() -> Offline {
    Offline::new(herdless::settings::from_flags(["herdless", "--maxmemory", "64mb"]).unwrap()).unwrap()
}

fn ask(server: &mut Offline, connection: &mut Connection, command: &str) -> String {
    let reply = server.exchange(connection, &encode(&command.split(' ').collect::<Vec<_>>()));
    String::from_utf8(reply).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn check(journal: &[u8], piece_bytes: usize) {
    let mut server = offline();
    assert_eq!(server.follow(&journal.chunks(piece_bytes).collect::<Vec<_>>(), true), Ok(journal.len()));
    let mut connection = server.connect();
    for (command, reply) in OUTCOME {
        assert_eq!(ask(&mut server, &mut connection, command), *reply, "{command}");
    }
}

/// The journal from a running primary's start on.
fn record() -> Vec<u8> {
    use std::io::Read;
    let mut primary = super::Node::start("");
    let _keeps_the_journal = primary.replica("");
    COMMANDS.iter().for_each(|command| primary.client.prepare(command));
    primary.server.advance(1000);
    primary.says("HLEN hash => 1\n WAIT 1 0 => 1");
    let (id, length) = (primary.client.info("master_replid"), primary.client.info("master_repl_offset"));
    let mut reader = primary.server.connect();
    reader.check("REPLCONF capa herdless-1", "+OK");
    reader.send(&format!("PSYNC {id} 1"));
    let greeting = format!("+CONTINUE {id} herdless-1\r\n");
    let mut bytes = vec![0; greeting.len() + length.parse::<usize>().unwrap()];
    reader.socket().read_exact(&mut bytes).unwrap();
    bytes.strip_prefix(greeting.as_bytes()).unwrap().to_vec()
}

#[test]
fn the_sample_and_a_new_journal_give_the_same_keys_in_pieces_of_any_size() {
    let recorded = record();
    for journal in [&recorded, SAMPLE] {
        [1, 7, journal.len()].into_iter().for_each(|piece_bytes| check(journal, piece_bytes));
    }
}

#[test]
fn a_transaction_of_redis_is_made_only_once_it_is_whole() {
    let stream = [&["SET", "a", "1"][..], &["MULTI"], &["SET", "b", "1"], &["EXEC"]].map(encode);
    let (whole, mut server) = (stream.concat(), offline());
    assert_eq!(server.follow(&[&whole[..whole.len() - 1]], false), Ok(stream[0].len()));
    let mut connection = server.connect();
    assert_eq!(ask(&mut server, &mut connection, "KEYS *"), "*1 $1 a");
    assert_eq!(server.follow(&whole.chunks(1).collect::<Vec<_>>(), false), Ok(whole.len()));
    assert_eq!(ask(&mut server, &mut connection, "DBSIZE"), ":2");
}

#[test]
fn a_replica_that_has_gone_astray_says_so() {
    let mut server = offline();
    let after_flush = SAMPLE.windows(5).position(|bytes| bytes == b"plain").unwrap() - 15;
    let mut connection = server.connect();
    assert_eq!(ask(&mut server, &mut connection, "RPUSH list stray"), ":1");
    let fault = server.follow(&[&SAMPLE[after_flush..]], true).unwrap_err();
    assert_eq!(fault, "a key here differed from the primary's, as rpush showed");
}

#[test]
fn damaged_streams_end_in_an_error_or_are_taken() {
    let commands: Vec<u8> = COMMANDS
        .iter()
        .filter(|command| !command.starts_with('X'))
        .flat_map(|command| encode(&command.split(' ').collect::<Vec<_>>()))
        .collect();
    let (mut rng, mut server, mut refused) = (SmallRng::seed_from_u64(1), offline(), 0);
    for round in 0..2000 {
        let is_journal = round % 2 == 0;
        let mut stream = if is_journal { SAMPLE.to_vec() } else { commands.clone() };
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..stream.len());
            stream[at] = [0, 1, 0x7f, 0xff, b'9', rng.random()][rng.random_range(0..6)];
        }
        refused += usize::from(server.follow(&[&stream], is_journal).is_err());
        server.advance(1);
        server.reset();
    }
    assert!((200..1900).contains(&refused), "{refused}");
}

//! What a stream of short scripts on one thread costs the GETs on another.

use std::time::{Duration, Instant};

use anyhow::Result;
use herdless_testkit::encode;

use super::throughput::{SCRIPT, SCRIPT_SHA, WARM_UP};
use super::{interleave, meanwhile};
use crate::load::closed::Generator;
use crate::load::{Request, key, uniform};
use crate::report::{Against, AtLeast, Report, SUBJECT, Table};
use crate::servers::{Kind, Lab, Server};
use crate::system;

const KEYS: u32 = 100_000;
const CONNECTIONS: usize = 16;
const SCRIPTS_PER_BATCH: usize = 16;
const BATCH_EVERY: Duration = Duration::from_millis(1);
const UNDISTURBED: &str = "without scripts";
const CASES: [(&str, &str, &str); 2] =
    [("alone", "Default settings", "no"), ("parallel", "parallel-scripts yes", "yes")];

pub fn names() -> Vec<String> {
    CASES.map(|(name, ..)| name.into()).into()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, mut table) =
        (lab.options.rounds_or(7), Table::new("Thousands of GETs per second, 2 threads"));
    let server = lab.filled(Kind::Herdless, &["--threads", "2"], &Request::set(Kind::Herdless, 32), KEYS)?;
    server.connect().call(&["SCRIPT", "LOAD", SCRIPT]);
    system::spread(server.id(), lab.cores)?;
    for (_, label, setting) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        server.connect().prepare(&format!("CONFIG SET parallel-scripts {setting}"));
        for (round, &contender) in interleave(&[SUBJECT, UNDISTURBED], rounds) {
            let thousands = measure(lab, &server, contender == SUBJECT, round)? / 1e3;
            table.record(label, Against(UNDISTURBED, AtLeast(0.8)), contender, thousands);
        }
    }
    let method = format!(
        "The server's two threads share two cores with the load. {CONNECTIONS} connections send GETs at pipeline 64, and \
         another sends {SCRIPTS_PER_BATCH} scripts of one GET every {BATCH_EVERY:?}."
    );
    Ok(Report::new(rounds, method, [table]))
}

fn measure(lab: &Lab, server: &Server, with_scripts: bool, round: usize) -> Result<f64> {
    let (get, mut draw) = (Request::get(Kind::Herdless, 32), uniform(KEYS, round as u64));
    let mut generator = Generator::connect(server.port, CONNECTIONS, &get, 64)?;
    generator.run_for(WARM_UP, &mut draw)?;
    let (mut client, mut due) = (server.connect(), Instant::now());
    let batch = encode(&["EVALSHA", SCRIPT_SHA, "1", &key(0)]).repeat(SCRIPTS_PER_BATCH);
    let send_scripts = || {
        client.send_bytes(&batch);
        (0..SCRIPTS_PER_BATCH).for_each(|_| assert_eq!(client.read().bytes().len(), 32));
        due += BATCH_EVERY;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        Ok(())
    };
    let mut read = || {
        let started = Instant::now();
        Ok(generator.run_for(lab.options.seconds, &mut draw)? as f64 / started.elapsed().as_secs_f64())
    };
    if with_scripts { meanwhile(send_scripts, read) } else { read() }
}

//! What a stream of short scripts on one thread costs the GETs on another.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use herdless_testkit::{Client, encode};

use super::throughput::{SCRIPT, SCRIPT_SHA, WARM_UP};
use super::{interleave, progress};
use crate::load::closed::{Generator, for_each_key};
use crate::load::{Request, key, uniform};
use crate::report::stats::figure;
use crate::report::{Bound, Report, SUBJECT, Table, Target};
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
    let server = lab.start(Kind::Herdless, &["--threads", "2"])?;
    for_each_key(server.port, &Request::set(Kind::Herdless, 32), 0..KEYS)?;
    server.call(&["SCRIPT", "LOAD", SCRIPT])?;
    system::spread(server.pid(), lab.cores)?;
    for (name, label, setting) in CASES.into_iter().filter(|case| lab.options.picks(case.0)) {
        server.call(&["CONFIG", "SET", "parallel-scripts", setting])?;
        for (round, &contender) in interleave(&[SUBJECT, UNDISTURBED], rounds) {
            let thousands = measure(lab, &server, contender == SUBJECT, round)? / 1e3;
            table
                .row(label, Some(Target::Against(UNDISTURBED, Bound::AtLeast(0.8))))
                .record(contender, thousands);
            progress(name, round, contender, format_args!("{}k per second", figure(thousands)));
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
    let is_over = AtomicBool::new(!with_scripts);
    std::thread::scope(|scope| {
        let scripts = scope.spawn(|| send_scripts(server.port, &is_over));
        let started = Instant::now();
        let rate = generator
            .run_for(lab.options.seconds, &mut draw)
            .map(|gets| gets as f64 / started.elapsed().as_secs_f64());
        is_over.store(true, Relaxed);
        scripts.join().map_err(|_| anyhow!("the scripts' thread panicked"))?.and(rate)
    })
}

fn send_scripts(port: u16, is_over: &AtomicBool) -> Result<()> {
    let (mut client, mut due) = (Client::try_connect(port)?, Instant::now());
    let batch = encode(&["EVALSHA", SCRIPT_SHA, "1", &key(0)]).repeat(SCRIPTS_PER_BATCH);
    while !is_over.load(Relaxed) {
        client.socket().write_all(&batch)?;
        for _ in 0..SCRIPTS_PER_BATCH {
            let reply = client.try_read()?;
            ensure!(reply.bytes().len() == 32, "a script answered {reply}");
        }
        due += BATCH_EVERY;
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
    }
    Ok(())
}

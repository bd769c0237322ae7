//! What watching for stampedes costs: one server, with `auto-protect` and `advice` on and off by turns.

use anyhow::{Context, Result, ensure};

use super::interleave;
use super::throughput::{CONNECTIONS, Data, measure};
use crate::load::{Expect, KEY, NUMBER, Request, SAME_KEY, TTL, value};
use crate::report::{Against, AtLeast, Report, SUBJECT, Table, Target};
use crate::servers::{Kind, Lab};

const PIPELINE: usize = 16;
const VALUE_BYTES: usize = 32;
const OFF: &str = "with both off";
const TARGET: Target = Against(OFF, AtLeast(0.97));

fn cases() -> [(&'static str, &'static str, Request); 4] {
    let miss = Request::one(&["GET", &format!("absent:{NUMBER}")], "$-1\r\n");
    let fill = ["SET", SAME_KEY, &value(VALUE_BYTES), "EX", TTL];
    let load = Request::new(
        &[&["DEL", KEY], &["GET", SAME_KEY], &fill],
        Expect::but_for_digits(":1\r\n$-1\r\n+OK\r\n"),
    );
    [
        ("hit", "GET that hits", Request::get(Kind::Herdless, VALUE_BYTES)),
        ("miss", "GET that misses", miss),
        ("write", "SET", Request::set(Kind::Herdless, VALUE_BYTES)),
        ("load", "DEL, a miss and its SET", load),
    ]
}

pub fn names() -> Vec<String> {
    cases().map(|(name, ..)| name.into()).into()
}

pub fn run(lab: &Lab) -> Result<Report> {
    let (rounds, data) = (lab.options.rounds_or(7), Data::Strings(VALUE_BYTES));
    let mut table = Table::new("Thousands of commands per server CPU-second");
    let server = data.serve(lab, Kind::Herdless)?;
    for (case, label, request) in cases().into_iter().filter(|(name, ..)| lab.options.picks(name)) {
        for (round, (name, setting)) in interleave(&[(SUBJECT, "yes"), (OFF, "no")], rounds) {
            server.signal("CONT");
            server.connect().prepare(&format!("CONFIG SET advice {setting} auto-protect {setting}"));
            let measured = measure(lab, &server, &request, PIPELINE / request.commands, data.keys(), round);
            table.record(label, TARGET, name, measured.context(case)?[0]);
            ensure!(
                server.awake(|| Ok(server.connect().info("waits")))? == "0",
                "a read has waited in {case}"
            );
        }
    }
    let method = format!(
        "As in `throughput`: {CONNECTIONS} connections, pipeline {PIPELINE}, {:?} a measurement, 1M keys with \
         {VALUE_BYTES}-byte values. A ratio is to the same process with `auto-protect no` and `advice no`, in the same round.",
        lab.options.seconds
    );
    Ok(Report::new(rounds, method, [table]))
}

//! Saves that do not finish.

use std::process::Command;
use std::time::Duration;

use herdless_testkit::{Process, eventually, free_port, herdless_binary};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::data::set_many;
use super::{Dir, assert_mentions, await_saves, connected};

#[test]
fn a_hundred_kills_in_mid_save_leave_the_last_good_dump() {
    let (dir, mut rng) = (Dir::new(), SmallRng::seed_from_u64(1));
    let (_first, mut client) = dir.herdless(&[]);
    set_many(&mut client, 300, &"v".repeat(4000), &[]);
    client.check("MSET first 0 second 0", "+OK");
    client.check("SAVE", "+OK");
    let (mut saved_round, mut interrupted, mut longest_delay_us) = (0, 0, 50_000);
    for round in 1..2000 {
        let (last_good, litter) = (dir.read(), dir.others());
        let (mut server, mut client) = dir.herdless(&["--threads", "1", "--save", "3600 1"]);
        client.check("MGET first second", &format!("['{saved_round}' '{saved_round}']"));
        client.check("DBSIZE", "302");
        if interrupted == 100 {
            client.check("SAVE", "+OK");
            return assert_eq!(dir.others().len(), 0);
        }
        client.check(&format!("MSET first {round} second {round}"), "+OK");
        client.check("BGSAVE", "+Background saving started");
        let has_draft = || dir.others().iter().any(|file| !litter.contains(file));
        eventually("the save begins", || has_draft() || client.info("rdb_saves") == "1");
        std::thread::sleep(Duration::from_micros(rng.random_range(0..=longest_delay_us)));
        server.signal("KILL");
        server.wait();
        if has_draft() {
            assert!(dir.read() == last_good);
            interrupted += 1;
        } else {
            // Too late, so the delays shrink to the length of a save on this machine.
            (saved_round, longest_delay_us) = (round, longest_delay_us * 3 / 4);
        }
    }
    panic!("only {interrupted} kills came in time");
}

#[test]
fn a_save_that_runs_out_of_room_loses_nothing() {
    let (dir, port) = (Dir::new(), free_port());
    // Past this size a write fails, as it does on a full disk.
    let mut command = Command::new("sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 200; exec "$@""#, "sh"]).arg(herdless_binary());
    command.args(dir.flags(&["--save", "3600 1", "--port", &port.to_string()]));
    let (mut server, mut client) = connected(Process::spawn(&mut command, port));
    client.check("SET small 1", "+OK");
    client.check("SAVE", "+OK");
    let last_good = dir.read();

    set_many(&mut client, 1000, &"v".repeat(1000), &[]);
    assert_mentions(&client.run("SAVE").to_string(), &["-ERR cannot save: File too large"]);
    client.check("BGSAVE", "+Background saving started");
    eventually("the save fails", || client.info("rdb_saves_consecutive_failures") == "2");
    assert_eq!(client.info("rdb_last_bgsave_status"), "err");
    client.check("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.");
    server.signal("TERM");
    eventually("the signal is answered", || server.log().contains("not shutting down"));
    assert!(dir.read() == last_good && dir.others().is_empty());
    client.check("DBSIZE", "1001");

    set_many(&mut client, 1000, "v", &[]);
    client.check("BGSAVE", "+Background saving started");
    await_saves(&mut client, 2);
    assert_eq!(client.info("rdb_last_bgsave_status"), "ok");
    set_many(&mut client, 2000, &"v".repeat(1000), &[]);
    client.send("SHUTDOWN FORCE");
    assert!(server.wait().success());
    dir.herdless(&[]).1.check("DBSIZE", "1001");
}

//! `herdless demo`: a private server, an application that stampedes, and the page of `herdless watch`.

mod shop;

use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::thread;

use crate::flags;
use crate::table::Audience;
use crate::target::Target;
use crate::watch::{self, Board, Site};
use shop::{Herd, PRODUCTS, Shop};

const HERDS: u64 = 5;

/// Runs the command with the arguments after its name, until it is interrupted.
/// `start` starts a server with the given command line, which stops when it is dropped.
pub fn run<Server>(
    arguments: impl IntoIterator<Item = OsString>,
    start: impl FnOnce(Vec<OsString>) -> Result<Server, String>,
) -> Result<(), String> {
    let site = Site::open(&flags::demo().no_binary_name(true).get_matches_from(arguments))?;
    let home = tempfile::Builder::new()
        .prefix("herdless-demo-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir();
    let home = home.map_err(|error| format!("cannot make a directory for the demo's server: {error}"))?;
    let socket = home.path().join("socket");
    let words = ["herdless", "--port", "0", "--threads", "1", "--maxmemory", "64mb", "--save", ""]
        .map(OsString::from);
    let paths = ["--dir".into(), home.path().into(), "--unixsocket".into(), socket.clone().into()];
    let _server = start(words.into_iter().chain(paths).collect())?;
    let target = Target::on_socket(socket);
    let board = watch::start("demo".into(), target.clone(), Audience::Running);
    let playing = board.clone();
    thread::spawn(move || {
        if let Err(failure) = play(&target, &playing) {
            *playing.note.lock() = Some(format!("The simulated shop has stopped: {failure}"));
        }
    });
    site.serve(board);
    Ok(())
}

/// Nobody need be reading.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn play(target: &Target, board: &Board) -> Result<(), String> {
    let (mut shop, mut server) = (Shop::open(target)?, target.connect()?);
    let Herd { visitors, load, .. } = PRODUCTS;
    say(&format!(
        "\nOpen that page. A simulated shop gets one visitor and then {HERDS} herds of {visitors}, each for a product that is\n\
         not cached and takes {} ms to load. It uses plain GET and SET.\n",
        load.as_millis()
    ));
    let mut counts = Vec::new();
    for (setting, name) in [("no", "off"), ("yes", "on")] {
        *board.note.lock() = Some(format!("A simulated shop is getting herds with protection {name}."));
        server.call(&["FLUSHALL"])?;
        server.call(&["CONFIG", "SET", "auto-protect", setting])?;
        let mut loads = shop.visit(&Herd { visitors: 1, ..PRODUCTS }, 0)?;
        for id in 1..=HERDS {
            loads += shop.visit(&PRODUCTS, id)?;
        }
        say(&format!("  protection {:4} {loads:3} loads at the origin", format!("{name}:")));
        counts.push(loads);
    }
    *board.note.lock() = Some(format!(
        "A simulated shop's herds made {} loads with protection off, and the same herds made {} with it on. It goes on with more kinds of traffic.",
        counts[0], counts[1]
    ));
    say("\nThe shop goes on with more kinds of traffic. Ctrl-C ends it.");
    shop.trade(HERDS + 1)
}

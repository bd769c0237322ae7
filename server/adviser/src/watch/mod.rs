//! `herdless watch`: a live page about a server or a cluster.
//!
//! ```text
//! a thread for each node -> a Reading each second -> the Board -> view.rs -> JSON -> site.rs -> page.js
//! ```

mod board;
mod follow;
mod reading;
mod site;
mod view;

use std::ffi::OsString;
use std::sync::Arc;

pub(crate) use board::Board;
pub(crate) use site::Site;

use crate::flags;
use crate::table::Audience;
use crate::target::Target;

/// Runs the command with the arguments after its name, until it is interrupted.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> Result<(), String> {
    let flags = flags::watch().no_binary_name(true).get_matches_from(arguments);
    let (target, site) = (Target::from_flags(&flags)?, Site::open(&flags)?);
    let audience = if flags.get_flag("monitor") { Audience::Future } else { Audience::Running };
    if audience == Audience::Future {
        eprintln!("MONITOR slows a busy server down for as long as this runs; Ctrl-C ends it at once.");
    }
    site.serve(start(target.name(), target, audience));
    Ok(())
}

/// Starts to follow `target`, and the other nodes if it is in a cluster.
pub(crate) fn start(title: String, target: Target, audience: Audience) -> Arc<Board> {
    let board = Board::new(title, audience);
    follow::spawn(&board, target, true);
    board
}

//! Following the process that this one is to replace, and then taking up its role.

use std::sync::Arc;

use super::applier::Applier;
use super::greeting::Offer;
use crate::config::Settings;
use crate::exec::Server;
use crate::platform::peer_connection::PeerConnection;
use crate::platform::text::random_id;
use crate::replication::journal::Farewell;
use crate::replication::link::{self, Fault};
use crate::replication::primary::history::Source;
use crate::replication::{role, saved_journal};
use crate::shared::client::Endpoints;

pub struct Takeover {
    applier: Applier,
    link: PeerConnection,
    /// Whether the other process kept a journal before this take-over.
    had_journal: bool,
}

impl Takeover {
    /// Returns once the other process's snapshot is loaded.
    pub fn copy(server: &Arc<Server>, socket: socket2::Socket) -> Result<Takeover, Fault> {
        let generation = server.replication.role.generation();
        let (mut link, mut applier) = (
            PeerConnection::new(socket, link::check(&server.replication, generation))?,
            Applier::new(server, generation, Endpoints::default()),
        );
        applier.is_successor = true;
        applier.enter(true)?;
        role::become_replica(&server.replication, &mut applier.keyspace, applier.worker.permit());
        applier.leave();
        let Offer::Full { id, offset, last_token: last_token @ Some(_) } = Offer::parse(link.reply()?)?
        else {
            return Err(Fault::Broken("it offers no snapshot".into()));
        };
        let journal = applier.load(&mut link, (id, offset), last_token)?;
        let restored = journal.as_ref().map(|journal| saved_journal::restore(&server.replication, journal));
        restored.transpose().map_err(|error| Fault::Unreadable(error.to_string()))?;
        Ok(Takeover { applier, link, had_journal: journal.is_some() })
    }

    /// Returns once the other process has stopped writing, and this one has its keys.
    pub fn catch_up(&mut self) -> Result<Farewell, Fault> {
        loop {
            let progress = self.applier.apply_journal(self.link.buffered())?;
            self.link.consume(progress.used);
            match progress.farewell {
                Some(farewell) => return Ok(*farewell),
                None => self.link.fill()?,
            }
        }
    }

    pub fn take_role(&mut self, farewell: Farewell, settings: Option<Settings>) -> Result<(), Fault> {
        self.applier.enter(true)?;
        if let Some(mut settings) = settings {
            settings.max_clients = settings.max_clients.min(self.applier.server.client_ceiling);
            self.applier.with_context(|cx| cx.replace_settings(settings));
        }
        let Applier { server, keyspace, worker, .. } = &mut self.applier;
        let replication = &server.replication;
        server.store.count_tokens_from(farewell.last_token);
        match farewell.primary {
            None => {
                // Its last token is known exactly.
                replication.role.lock().tokens_heard_us = None;
                role::promote(replication, keyspace, worker.permit());
            }
            Some(primary) => {
                if farewell.foreign.is_some() {
                    role::write_own_journal(replication, worker.permit());
                }
                replication.role.lock().foreign = farewell.foreign;
                role::follow(replication, keyspace, worker.permit(), primary, None);
            }
        }
        if farewell.keeps_journal || self.had_journal {
            // The file's rules may be news to the replicas.
            replication.history.lock().take_settings(&server.settings());
        } else {
            server.store.keep_journal(false);
            replication.history.lock().restart((random_id(), 0), Source::Nothing);
        }
        self.applier.leave();
        Ok(())
    }
}

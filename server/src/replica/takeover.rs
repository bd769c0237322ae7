//! Following the process that this one is to replace, and then taking up its role.

use std::sync::Arc;

use super::applier::Applier;
use super::greeting::Offer;
use crate::exec::Server;
use crate::platform::text::random_id;
use crate::replication::journal::Farewell;
use crate::replication::link::{Fault, Link, Transport};
use crate::replication::primary::history::Source;
use crate::replication::role;
use crate::shared::client::Endpoints;

pub struct Takeover {
    applier: Applier,
    link: Link,
}

impl Takeover {
    /// Returns once the other process's snapshot is loaded.
    pub fn copy(server: &Arc<Server>, transport: Box<dyn Transport>) -> Result<Takeover, Fault> {
        let generation = server.replication.role.generation();
        let (mut link, mut applier) = (
            Link::new(&server.replication, generation, transport),
            Applier::new(server, generation, Endpoints::default()),
        );
        applier.is_successor = true;
        applier.enter(true)?;
        role::become_replica(&server.replication, &mut applier.keyspace, applier.worker.permit());
        applier.leave();
        let Offer::Full { id, offset, last_token: last_token @ Some(_) } = Offer::parse(&link.line()?)?
        else {
            return Err(Fault::Broken("it offers no snapshot".into()));
        };
        applier.load(&mut link, (id, offset), last_token)?;
        Ok(Takeover { applier, link })
    }

    /// Returns once the other process has stopped writing, and this one has its keys and its role.
    pub fn inherit(&mut self) -> Result<(), Fault> {
        loop {
            let progress = self.applier.apply_journal(self.link.buffered())?;
            self.link.consume(progress.used);
            match progress.farewell {
                Some(farewell) => return self.take_role(*farewell),
                None => self.link.fill()?,
            }
        }
    }

    fn take_role(&mut self, farewell: Farewell) -> Result<(), Fault> {
        self.applier.enter(true)?;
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
        if !farewell.keeps_journal {
            server.store.keep_journal(false);
            replication.history.lock().restart((random_id(), 0), Source::Nothing);
        }
        self.applier.leave();
        Ok(())
    }
}

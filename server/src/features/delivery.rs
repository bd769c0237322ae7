//! A connection's side of mail, of pauses that end, and of closing.

use crate::clients::client::Mail;
use crate::clients::session::Pause;
use crate::engine::{Context, Outcome};
use crate::features::pubsub::Topic;

impl Context<'_> {
    /// Writes out or acts on what other connections have posted to this one.
    pub fn deliver_mail(&mut self) {
        for mail in self.session.client.take_mail() {
            // A RESP2 client can tell a push from a reply only while it is subscribed.
            let takes_pushes = self.out.is_resp3() || self.session.is_subscriber();
            match mail {
                Mail::Message(items, encoded) if takes_pushes => {
                    self.out.push(items);
                    self.out.raw(&encoded);
                }
                Mail::Invalidate(keys) if takes_pushes => self.write_invalidation(keys),
                Mail::RedirectBroken(target) if self.out.is_resp3() => {
                    self.out.push(2);
                    self.out.bulk("tracking-redir-broken");
                    self.out.int(target as i64);
                }
                Mail::Monitor(line) if self.session.monitor => self.out.status(&*line),
                Mail::Answer(answer) => {
                    if let Some(Pause::Wait(wait)) = self.session.resume() {
                        self.write_answer(wait, answer);
                    }
                }
                Mail::Unblocked(reply) => {
                    let reply = reply.lock();
                    if !reply.is_empty() {
                        self.session.resume();
                        self.out.raw(&reply);
                    }
                }
                Mail::Reroute => self.reroute(),
                Mail::Kill => (self.session.closing, self.session.killed) = (true, true),
                Mail::Message(..) | Mail::Invalidate(_) | Mail::RedirectBroken(_) | Mail::Monitor(_) => {}
            }
        }
    }

    fn write_invalidation(&mut self, keys: Option<Vec<Box<[u8]>>>) {
        let start: &[&str] =
            if self.out.is_resp3() { &["invalidate"] } else { &["message", "__redis__:invalidate"] };
        let before = self.out.len();
        self.out.push(start.len() + 1);
        start.iter().for_each(|item| self.out.bulk(item));
        match keys {
            Some(keys) => self.out.bulks(keys),
            None => self.out.nil(),
        }
        self.session.invalidation_bytes += self.out.len() - before;
    }

    /// Gives up what this node no longer serves: shard channels, and the key of a pause.
    #[cold]
    fn reroute(&mut self) {
        let channels = self.session.subscriptions[Topic::ShardChannel as usize].iter();
        let lost: Vec<_> = channels.filter(|name| self.route_again(name).is_err()).cloned().collect();
        for name in lost {
            self.server.subscribers.remove(self.session.client.id, Topic::ShardChannel, &name);
            self.session.subscriptions[Topic::ShardChannel as usize].remove(&name);
            self.confirm_subscription(Topic::ShardChannel, "unsubscribe", Some(&name));
        }
        if self.route_pause().is_err() {
            self.interrupt_pause();
        }
    }

    fn route_pause(&self) -> Outcome {
        match &self.session.pause {
            Some(Pause::Wait(wait)) => self.route_again(&wait.key),
            Some(Pause::Blocked) => {
                let blocked = self.session.client.blocked.lock().clone();
                blocked.map_or(Ok(()), |blocked| self.route_again(blocked.first_key()))
            }
            None => Ok(()),
        }
    }

    /// Answers the paused command, or has the answer mailed. False while a script is busy.
    fn interrupt_pause(&mut self) -> bool {
        let entered = self.worker.enter(self.keyspace);
        match &self.session.pause {
            _ if !entered => self.session.deadline_us = Some(0),
            Some(Pause::Wait(_)) => self.stop_waiting(),
            Some(Pause::Blocked) => {
                self.interrupt_blocked(&self.session.client.clone(), self.route_pause().err().as_ref());
            }
            None => {}
        }
        entered
    }

    /// Ends a pause whose time is up or that another command has overtaken.
    /// While a script is busy, the pause stays, and is to be ended again later.
    pub fn end_pause(&mut self) {
        if self.interrupt_pause() {
            self.deliver_mail();
        }
        self.worker.leave(self.keyspace);
    }

    /// Removes every trace of a closed connection. False while a script is busy: ask again later.
    pub fn disconnect(&mut self) -> bool {
        let entered = self.worker.enter(self.keyspace);
        if entered {
            match &self.session.pause {
                Some(Pause::Wait(_)) => self.abandon_wait(),
                Some(Pause::Blocked) => drop(self.interrupt_blocked(&self.session.client.clone(), None)),
                None => {}
            }
            if self.session.has_bound_leases {
                self.keyspace.lapse_bound_leases(self.session.client.id);
            }
            self.clear_session();
            self.server.clients.remove(self.session.client.id);
        }
        self.worker.leave(self.keyspace);
        entered
    }
}

//! One call, from its first read to its values. A single key is a batch of one.
//!
//! Each round reads the keys that are still missing and then either loads or waits, never both, so a
//! call holds no lease while it blocks. Leases and flights are guards, so the call may be dropped anywhere.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, RedisResult};
use tokio::time::{Instant, sleep, timeout};

use crate::engine::{self, Encoded, Loader};
use crate::flights::{Follower, Leader, Moment, Outcome, Role};
use crate::lease::{Lease, NOTHING_TO_SHARE, Reply};
use crate::server::{Answer, Outage, Server, pipelined};
use crate::tags::{self, Scope};
use crate::{Error, Options};

type Spell = fn(&Options, &str) -> Cmd;

/// The keys that a round leaves to this call's loader.
#[derive(Default)]
struct Work {
    keys: Vec<String>,
    leases: Vec<Lease>,
    /// Loads in an outage, which other callers follow.
    stand_ins: Vec<Leader>,
    /// Likewise on a server that has no leases.
    plain: Vec<Leader>,
    /// The shared wait that brought one of the leases.
    wait: Option<Leader>,
}

/// What a wait brought, for the next round.
struct Woken {
    key: String,
    answer: Answer,
    wait: Option<Leader>,
}

pub(crate) struct Fetch<'a> {
    server: &'a Arc<Server>,
    loader: Loader,
    options: Options,
    arrived: Moment,
    patience: Duration,
    found: Encoded,
    /// The keys for which it has followed another caller, and has neither loaded nor waited since.
    spared: HashSet<String>,
    /// The load that this call is part of.
    outer: Option<Arc<Scope>>,
}

impl<'a> Fetch<'a> {
    pub fn new(server: &'a Arc<Server>, loader: Loader, options: Options) -> Self {
        Fetch {
            outer: Scope::current(),
            server,
            loader,
            options,
            arrived: Moment::now(),
            patience: options.timeout,
            found: Encoded::new(),
            spared: HashSet::new(),
        }
    }

    pub async fn run(mut self, mut missing: Vec<String>) -> Result<Encoded, Error> {
        self.options.check()?;
        tags::check_lengths(&self.loader.tags)?;
        if let Some(outer) = &self.outer {
            outer.add(None, &self.loader.tags);
        }
        let mut woken: Option<Woken> = None;
        while !missing.is_empty() {
            let unasked = missing.iter().filter(|key| woken.as_ref().is_none_or(|woken| woken.key != **key));
            let unasked = unasked.cloned().collect();
            let mut answers = self.read(unasked, Options::read_command).await?;
            let mut work = Work::default();
            if let Some(Woken { key, answer, wait }) = woken {
                answers.push((key, answer));
                work.wait = wait;
            }
            woken = self.round(answers, work).await?;
            missing.retain(|key| !self.found.contains_key(key));
        }
        if let Some(outer) = &self.outer {
            self.found.values().for_each(|data| outer.add(None, &data.tags));
        }
        for key in &self.spared {
            let hook = self.server.on_spared.lock().clone();
            hook.inspect(|hook| hook(key));
        }
        Ok(self.found)
    }

    fn command(&self, spell: Spell, key: &str) -> Cmd {
        let mut command = spell(&self.options, key);
        command.arg(self.outer.is_some().then_some("WITHTAGS"));
        command
    }

    async fn read(&self, keys: Vec<String>, spell: Spell) -> RedisResult<Vec<(String, Answer)>> {
        let server = self.server;
        let reads = keys.into_iter().map(|key| {
            let command = self.command(spell, &key);
            async move { server.read(&key, command).await.map(|answer| (key, answer)) }
        });
        let reads = reads.collect();
        pipelined(reads).await.into_iter().collect()
    }

    async fn round(
        &mut self,
        answers: Vec<(String, Answer)>,
        mut work: Work,
    ) -> Result<Option<Woken>, Error> {
        let (mut early, mut to_follow, mut to_await, mut failure) = (Vec::new(), Vec::new(), None, None);
        for (key, answer) in answers {
            match answer {
                Answer::Reply(Reply::Value(data, lease)) => {
                    self.found.insert(key, data);
                    early.extend(lease);
                }
                Answer::Reply(Reply::Outdated(None)) => {
                    self.options.strict = true;
                    to_await = to_await.or(Some((key, Duration::from_millis(5))));
                }
                Answer::Reply(Reply::Miss(lease) | Reply::Outdated(Some(lease))) => {
                    work.keys.push(key);
                    work.leases.push(lease);
                }
                Answer::Reply(Reply::Bypass) => work.keys.push(key),
                Answer::Reply(Reply::Wait(hint)) => to_await = to_await.or(Some((key, hint))),
                Answer::Reply(Reply::Failed(retry_after)) => {
                    failure = Some(Error::OriginFailed { key, retry_after });
                }
                Answer::Outage(outage) => match outage.loads.join(&key) {
                    Role::Leader(leader) => {
                        work.keys.push(key);
                        work.stand_ins.push(leader);
                    }
                    Role::Follower(follower) => to_follow.push((follower, Some(outage))),
                },
                Answer::PlainMiss => match self.server.plain_loads.join(&key) {
                    Role::Leader(leader) => {
                        work.keys.push(key);
                        work.plain.push(leader);
                    }
                    Role::Follower(follower) => to_follow.push((follower, None)),
                },
            }
        }
        if !early.is_empty() {
            engine::refresh(self.server, early, self.loader.clone(), self.options);
        }
        if let Some(failure) = failure {
            return Err(failure);
        }

        let idle = work.keys.is_empty() && to_follow.is_empty();
        if !work.keys.is_empty() {
            self.load(work).await?;
        }
        for (follower, outage) in to_follow {
            self.follow(follower, outage.as_deref()).await?;
        }
        match to_await {
            Some((key, hint)) if idle => self.wait(key, hint).await,
            _ => Ok(None),
        }
    }

    async fn load(&mut self, work: Work) -> Result<(), Error> {
        let Work { keys, leases, mut stand_ins, plain, wait } = work;
        keys.iter().for_each(|key| _ = self.spared.remove(key));
        let begun = Moment::now();
        let loading = engine::load(keys.clone(), &self.loader, &leases, &self.options, self.outer.clone());
        let error = match loading.await {
            Ok(loaded) => {
                // As a task, so that a caller that leaves now does not waste the load.
                let filling = self.server.tasks.spawn(engine::fill(leases, &loaded, self.options));
                // A flight that has been closed was invalidated from this process.
                let current = plain.iter().filter(|leader| leader.seat.is_open());
                let current = current.map(|leader| leader.seat.key.as_str()).collect();
                engine::fill_plainly(self.server, current, &loaded, &self.options).await?;
                for leader in stand_ins.into_iter().chain(plain).chain(wait) {
                    let data = loaded[&leader.seat.key].clone();
                    leader.land(Outcome::Value { data, begun });
                }
                // This load began after the call did, so it is good for the call even if the fill is refused.
                self.found.extend(loaded);
                // It fails only if the runtime is shutting down.
                let _ = filling.await;
                return Ok(());
            }
            Err(error) => error,
        };
        stand_ins.extend(plain);
        if self.options.is_answer(&error) {
            engine::end(leases, NOTHING_TO_SHARE).await;
            stand_ins.into_iter().chain(wait).for_each(|leader| leader.land(Outcome::Bypass));
            return Err(error);
        }
        let may_fall_back = !self.options.strict && leases.len() == keys.len();
        engine::end(leases, &["FAILED"]).await;
        // Followers of a lease hear from the server, which may have a stale value for them.
        drop(wait);
        stand_ins.into_iter().for_each(|leader| leader.land(Outcome::Failed));
        if !may_fall_back || !self.fall_back(keys.clone()).await {
            return Err(error);
        }
        log::warn!("loading {keys:?} failed, so stale values are served: {error}");
        Ok(())
    }

    /// Looks for the values that a failure has just made servable.
    async fn fall_back(&mut self, keys: Vec<String>) -> bool {
        let Ok(answers) = self.read(keys, Options::lease_command).await else { return false };
        for (key, answer) in answers {
            let Answer::Reply(Reply::Value(data, _)) = answer else { return false };
            self.found.insert(key, data);
        }
        true
    }

    async fn wait(&mut self, key: String, hint: Duration) -> Result<Option<Woken>, Error> {
        let leader = match self.server.waits(self.options.strict, self.outer.is_some()).join(&key) {
            Role::Leader(leader) => leader,
            Role::Follower(follower) => return self.follow(follower, None).await.map(|()| None),
        };
        self.spared.remove(&key);
        let (begun, answer) = self.wait_at_server(&key, hint).await?;
        // All who follow so far arrived before any coming load. Later callers need a wait of their own.
        leader.seat.close();
        let wait = match &answer {
            Answer::Reply(Reply::Miss(_) | Reply::Outdated(Some(_))) => Some(leader),
            Answer::Reply(Reply::Bypass) => {
                leader.land(Outcome::Bypass);
                None
            }
            Answer::Reply(Reply::Value(data, _)) => {
                leader.land(Outcome::Value { data: data.clone(), begun });
                None
            }
            _ => None,
        };
        Ok(Some(Woken { key, answer, wait }))
    }

    async fn wait_at_server(&mut self, key: &str, mut hint: Duration) -> Result<(Moment, Answer), Error> {
        let (server, started, patience) = (self.server, Instant::now(), self.patience);
        let left = || patience.saturating_sub(started.elapsed());
        while !left().is_zero() {
            let (mut begun, sent) = (Moment::now(), Instant::now());
            let answer = match server.wait(key, self.command(Options::lease_command, key), left()).await {
                Some(reply) => Answer::Reply(reply),
                None => {
                    sleep(hint.min(left())).await;
                    begun = Moment::now();
                    server.read(key, self.command(Options::lease_command, key)).await?
                }
            };
            let Answer::Reply(Reply::Wait(next_hint)) = answer else {
                self.patience = left();
                return Ok((begun, answer));
            };
            hint = next_hint;
            // A server with too many waiters answers at once.
            let pause = hint.min(Duration::from_millis(50)).saturating_sub(sent.elapsed()).min(left());
            if !pause.is_zero() {
                sleep(pause).await;
            }
        }
        Err(Error::WaitTimeout { key: key.to_owned(), timeout: self.options.timeout })
    }

    async fn follow(&mut self, mut follower: Follower, outage: Option<&Outage>) -> Result<(), Error> {
        self.spared.insert(follower.key.clone());
        let started = Instant::now();
        let Ok(outcome) = timeout(self.patience, follower.landed()).await else {
            // In an outage no lease lapses, so a hung loader is replaced from here.
            if follower.age() > self.options.renew_for {
                follower.close();
            }
            return Err(Error::WaitTimeout { key: follower.key, timeout: self.options.timeout });
        };
        self.patience = self.patience.saturating_sub(started.elapsed());
        // While the server is away, the only invalidations are this process's, which close the flight.
        let undisturbed = !self.options.strict && outage.is_some_and(|outage| !outage.is_over());
        match outcome {
            Some(Outcome::Failed) => {
                return Err(Error::OriginFailed { key: follower.key, retry_after: Duration::ZERO });
            }
            Some(Outcome::Bypass) => self.load(Work { keys: vec![follower.key], ..Work::default() }).await?,
            Some(Outcome::Value { data, begun }) if self.arrived < begun || undisturbed => {
                self.found.insert(follower.key, data);
            }
            _ => {}
        }
        Ok(())
    }
}

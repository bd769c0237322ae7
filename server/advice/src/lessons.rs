//! What `auto-protect` has learned, and the rules that come of it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use herdless_store::key_shape::{MAX_KEY_BYTES, names};
use herdless_store::{Glob, LearnedRules, Rule, RuleOptions, RuleTerms};
use serde::{Deserialize, Serialize};

use crate::habits::{Habits, check_cache, other_use};
use crate::patience::{EndedWait, MOST_PAUSES, Patience};
use crate::shape::{MAX_SHAPES, Shape};
use crate::{Event, LONGEST_LOAD_US, Obstacle};

/// Below the second after which Rails, among others, gives up on a read.
const DEFAULT_WAIT_MS: u64 = 800;

/// The words of the setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AutoProtect {
    pub wait_ms: u64,
    pub early: bool,
    pub grace: Option<u64>,
    pub budget: Option<u64>,
}

impl Default for AutoProtect {
    fn default() -> AutoProtect {
        AutoProtect { wait_ms: DEFAULT_WAIT_MS, early: false, grace: None, budget: None }
    }
}

impl AutoProtect {
    /// Whether it helps readers who do not wait.
    pub(crate) fn has_windows(self) -> bool {
        self.early || self.grace.is_some_and(|ms| ms > 0)
    }
}

impl fmt::Display for AutoProtect {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            (self.wait_ms != DEFAULT_WAIT_MS).then(|| format!(" wait {}", self.wait_ms)),
            self.early.then(|| " early".into()),
            self.grace.map(|ms| format!(" grace {ms}")),
            self.budget.map(|places| format!(" budget {places}")),
        ];
        write!(out, "yes{}", words.into_iter().flatten().collect::<String>())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Lesson {
    pub habits: Habits,
    /// Set for keys that are no cached values, though a wider shape's are.
    pub other_use: Option<Obstacle>,
    pub patience: Patience,
    studied_us: u64,
}

/// A lesson as it goes to another process. `docs/internals/formats.md` describes it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Saved {
    habits: Habits,
    other_use: Option<Obstacle>,
    obstacle: Option<Obstacle>,
    pauses: u32,
    paused_ms: Option<u32>,
}

impl Lesson {
    /// Why its readers do not wait.
    pub fn bar_to_waiting(&self, wait_ms: u64) -> Option<Obstacle> {
        let Lesson { habits, patience, .. } = self;
        self.other_use
            .or(patience.paused_until_us.and(patience.obstacle))
            .or((!habits.is_written_by_readers).then_some(Obstacle::OtherWriters))
            .or((habits.is_timed_alone && habits.load_ms > wait_ms).then_some(Obstacle::SlowLoads))
    }

    fn words(&self, pattern: &str, setting: AutoProtect) -> (RuleTerms, RuleOptions) {
        let waits = self.bar_to_waiting(setting.wait_ms).is_none();
        if self.other_use.is_some() || !waits && !setting.has_windows() {
            return Default::default();
        }
        let grace = setting.grace.filter(|_| !self.habits.refuses_stale);
        let terms = RuleTerms { protect: Some(setting.wait_ms), grace, budget: setting.budget };
        let options = RuleOptions {
            wait: Some(if waits { setting.wait_ms } else { 0 }),
            recheck: self.habits.rechecks,
            mget: self.habits.uses_mget,
            early: setting.early,
            is_learned: true,
            is_renewed: names::is_version(pattern),
            ..RuleOptions::default()
        };
        (terms, options)
    }
}

#[derive(Clone, Default)]
pub(crate) struct Lessons {
    /// Without it, nothing is learned.
    pub setting: Option<AutoProtect>,
    by_pattern: BTreeMap<Box<str>, Lesson>,
    /// Counts the changes that bear on the rules.
    pub version: u64,
}

impl Lessons {
    pub fn configure(&mut self, setting: Option<AutoProtect>) {
        if setting == self.setting {
            return;
        }
        // What was in vain may not be with a longer wait.
        if setting.map(|new| new.wait_ms) > self.setting.map(|old| old.wait_ms) {
            self.by_pattern.values_mut().for_each(|lesson| lesson.patience = Patience::default());
        }
        self.by_pattern.retain(|_, _| setting.is_some());
        (self.setting, self.version) = (setting, self.version + 1);
    }

    /// The lesson that the keys of this shape fall under.
    pub fn covering(&self, pattern: &str) -> Option<&Lesson> {
        self.by_pattern.get(pattern).or_else(|| self.wider(pattern))
    }

    fn wider(&self, pattern: &str) -> Option<&Lesson> {
        (!self.by_pattern.is_empty())
            .then(|| names::wider(pattern).find_map(|wider| self.by_pattern.get(&*wider)))?
    }

    /// Looks at a shape anew, after a write or a delete of one of its keys.
    pub fn study(&mut self, shape: &Shape, event: &Event<'_>) {
        let (Some(setting), pattern) = (self.setting, &*shape.pattern) else { return };
        match self.by_pattern.get_mut(pattern).filter(|lesson| lesson.other_use.is_none()) {
            Some(lesson) if other_use(shape, true).is_none() => {
                let habits = lesson.habits.revised(&shape.evidence);
                self.version += u64::from(habits != lesson.habits);
                (lesson.habits, lesson.studied_us) = (habits, event.now_us);
                self.change_patience(pattern, |patience| patience.note_write(event.hash, event.now_us));
            }
            Some(_) => self.give_up(shape, event.now_us),
            None if check_cache(shape).is_ok() => {
                let habits = Habits::default().revised(&shape.evidence);
                let lesson = Lesson { habits, studied_us: event.now_us, ..Lesson::default() };
                let no_wait = lesson.bar_to_waiting(setting.wait_ms).map(tracing::field::display);
                tracing::info!(pattern, load_ms = habits.load_ms, no_wait, "auto-protect takes up a shape");
                self.insert(pattern, lesson);
            }
            None => {
                if other_use(shape, true).is_some()
                    && self.covering(pattern).is_some_and(|wider| wider.other_use.is_none())
                {
                    self.give_up(shape, event.now_us);
                }
            }
        }
    }

    fn give_up(&mut self, shape: &Shape, studied_us: u64) {
        let (pattern, other_use) = (&*shape.pattern, other_use(shape, true));
        tracing::info!(
            pattern,
            why = other_use.map(tracing::field::display),
            "auto-protect gives up a shape"
        );
        self.by_pattern.remove(pattern);
        self.version += 1;
        if self.wider(pattern).is_some() {
            self.insert(pattern, Lesson { other_use, studied_us, ..Lesson::default() });
        }
    }

    fn insert(&mut self, pattern: &str, lesson: Lesson) {
        self.by_pattern.insert(pattern.into(), lesson);
        if self.by_pattern.len() > MAX_SHAPES {
            let others = self.by_pattern.iter().filter(|(other, _)| ***other != *pattern);
            let idlest = others.min_by_key(|(_, lesson)| lesson.studied_us).map(|(other, _)| other.clone());
            idlest.map(|idlest| self.by_pattern.remove(&idlest));
        }
        self.version += 1;
    }

    pub fn note_wait(&mut self, pattern: &str, wait: EndedWait) {
        self.change_patience(pattern, |patience| patience.note(wait));
    }

    pub fn note_refusal(&mut self, pattern: &str) {
        if let Some(lesson) = self.by_pattern.get_mut(pattern).filter(|lesson| !lesson.habits.refuses_stale) {
            tracing::info!(
                pattern,
                "auto-protect gives a shape no more grace, since its readers delete stale values"
            );
            (lesson.habits.refuses_stale, self.version) = (true, self.version + 1);
        }
    }

    fn change_patience(&mut self, pattern: &str, change: impl FnOnce(&mut Patience)) {
        let Some(Lesson { patience, .. }) = self.by_pattern.get_mut(pattern) else { return };
        let before = (patience.paused_until_us, patience.obstacle);
        change(patience);
        if before.0.is_none() && patience.paused_until_us.is_some() {
            tracing::info!(
                pattern,
                why = "its waits end in nil",
                "auto-protect gives up a shape for a while"
            );
        }
        let is_changed =
            patience.paused_until_us.is_some() && before != (patience.paused_until_us, patience.obstacle);
        self.version += u64::from(is_changed);
    }

    pub fn end_pauses(&mut self, now_us: u64) {
        for Lesson { patience, .. } in self.by_pattern.values_mut() {
            self.version +=
                u64::from(patience.paused_until_us.take_if(|until_us| *until_us <= now_us).is_some());
        }
    }

    /// A rule that has not changed stays the same one, since its budget goes by that.
    pub fn rules(&self, old: &LearnedRules) -> LearnedRules {
        let rule = |pattern: &str, lesson: &Lesson| {
            let (terms, options) = lesson.words(pattern, self.setting?);
            let old = old.of_shape(pattern.as_bytes());
            if let Some(same) = old.filter(|old| (old.terms, old.options) == (terms, options)) {
                return Some(same.clone());
            }
            let counts = old.map(|old| old.counts.clone()).unwrap_or_default();
            if counts.mean_load_ms() == 0 {
                counts.note_fill(lesson.habits.load_ms * 1000);
            }
            Some(Arc::new(Rule { pattern: Glob::new(pattern.as_bytes()).ok()?, terms, options, counts }))
        };
        self.by_pattern.iter().filter_map(|(pattern, lesson)| rule(pattern, lesson)).collect()
    }

    pub fn export(&self, now_us: u64) -> String {
        let save = |Lesson { habits, other_use, patience, .. }: &Lesson| Saved {
            habits: *habits,
            other_use: *other_use,
            obstacle: patience.obstacle,
            pauses: patience.pauses,
            paused_ms: patience
                .paused_until_us
                .map(|until_us| (until_us.saturating_sub(now_us) / 1000) as u32),
        };
        let saved: BTreeMap<_, _> =
            self.by_pattern.iter().map(|(pattern, lesson)| (pattern, save(lesson))).collect();
        if saved.is_empty() {
            String::new()
        } else {
            serde_json::to_string(&saved).expect("its keys are strings")
        }
    }

    /// Adds the lessons of another process, or with `is_copy` takes them in place of its own. Gives their patterns.
    pub fn import(&mut self, text: &[u8], is_copy: bool, now_us: u64) -> serde_json::Result<Vec<String>> {
        let mut all: BTreeMap<String, Saved> =
            if text.is_empty() { BTreeMap::new() } else { serde_json::from_slice(text)? };
        self.by_pattern.retain(|_, _| !is_copy);
        self.version += 1;
        all.retain(|pattern, _| {
            self.setting.is_some()
                && pattern.len() <= 2 * MAX_KEY_BYTES
                && !self.by_pattern.contains_key(&**pattern)
        });
        let add = |(pattern, saved): (String, Saved)| {
            let mut lesson = Lesson { other_use: saved.other_use, studied_us: now_us, ..Lesson::default() };
            lesson.habits =
                Habits { load_ms: saved.habits.load_ms.min(LONGEST_LOAD_US / 1000), ..saved.habits };
            (lesson.patience.obstacle, lesson.patience.pauses) =
                (saved.obstacle, saved.pauses.min(MOST_PAUSES));
            lesson.patience.paused_until_us = saved.paused_ms.map(|ms| now_us + u64::from(ms) * 1000);
            self.insert(&pattern, lesson);
            pattern
        };
        Ok(all.into_iter().take(MAX_SHAPES).map(add).collect())
    }
}

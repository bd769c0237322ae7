//! Applying what a file or the flags say.

use std::collections::BTreeSet;

use super::foreign::may_be_refused;
use super::{Settings, SettingsTable};

/// One line of a file, or one flag.
#[derive(Clone, Debug)]
pub struct Directive {
    /// In lower case.
    pub name: String,
    pub words: Vec<String>,
    /// Where it stands, for an error.
    pub place: String,
}

/// Drops the directives that may be refused and that a later one, here or in `later`, overrides.
pub(super) fn drop_overridden(directives: &mut Vec<Directive>, later: &[Directive]) {
    let mut overridden: BTreeSet<String> = later.iter().map(|directive| directive.name.clone()).collect();
    directives.reverse();
    directives
        .retain(|directive| overridden.insert(directive.name.clone()) || !may_be_refused(&directive.name));
    directives.reverse();
}

impl Settings {
    /// Applies the directives of each source in order.
    pub(super) fn apply(&mut self, table: SettingsTable, sources: &[&[Directive]]) -> Result<(), String> {
        // It shapes the users wherever it stands.
        let is_early = |directive: &&Directive| directive.name == "acl-pubsub-default";
        self.apply_source(table, sources.iter().copied().flatten().filter(is_early))?;
        sources
            .iter()
            .try_for_each(|source| self.apply_source(table, source.iter().filter(|it| !is_early(it))))
    }

    fn apply_source<'a>(
        &mut self,
        table: SettingsTable,
        directives: impl Iterator<Item = &'a Directive>,
    ) -> Result<(), String> {
        let mut save_points = Vec::new();
        for Directive { name, words, place } in directives {
            let applied = match table.find(name) {
                // Within one source, `save` adds up until an empty one starts over.
                Some(setting) if name == "save" => {
                    save_points = if words.concat().is_empty() {
                        Vec::new()
                    } else {
                        [&save_points[..], words].concat()
                    };
                    setting.apply(self, &[save_points.join(" ")])
                }
                Some(setting) => setting.apply(self, words),
                None => self.pass_over(name, words),
            };
            applied.map_err(|reason| format!("{place}: {reason}"))?;
        }
        Ok(())
    }
}

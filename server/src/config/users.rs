//! All users, as a part of the settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Settings;
use super::user::User;

pub const DEFAULT_USER: &str = "default";

#[derive(Clone, Debug)]
pub struct Users(pub BTreeMap<String, Arc<User>>);

impl Default for Users {
    fn default() -> Users {
        Users(BTreeMap::from([(DEFAULT_USER.into(), Arc::new(User::unrestricted(DEFAULT_USER)))]))
    }
}

impl Users {
    pub fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.0.get(str::from_utf8(name).ok()?)
    }

    /// The one way to change users, which keeps what follows from them up to date.
    pub fn change<T>(
        settings: &mut Settings,
        change: impl FnOnce(&mut BTreeMap<String, Arc<User>>) -> T,
    ) -> T {
        let Users(users) = &mut settings.security.users;
        let result = change(users);
        settings.security.is_open =
            users.get(DEFAULT_USER).is_some_and(|user| user.enabled && user.no_password);
        result
    }
}

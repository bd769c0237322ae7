//! Hashes. One pays for its fields' expiries only from when it is given the first.

mod deadlines;
mod fields;

use crate::allocation_size;
use deadlines::{Deadlines, NEVER};
use fields::Fields;

/// A map from fields to values. It has no clock: a field is there until [`Hash::remove_expired`] takes it.
#[derive(Clone, Debug)]
pub struct Hash(Form);

#[derive(Clone, Debug)]
enum Form {
    Lasting(Fields),
    Expiring(Box<Expiring>),
}

#[derive(Clone, Debug)]
struct Expiring {
    fields: Fields,
    /// By the fields' positions.
    deadlines: Deadlines,
    earliest: i64,
    /// See [`Hash::hide_expired`].
    hidden: Option<Box<Hash>>,
    hidden_ms: i64,
}

impl Expiring {
    /// Sets a field's value, and returns its position and whether it is new.
    fn insert(&mut self, field: &[u8], value: &[u8]) -> (usize, bool) {
        let old = self.fields.insert(field, value);
        if old.is_none() {
            self.deadlines.grow();
        }
        (old.unwrap_or(self.fields.len() - 1), old.is_none())
    }

    fn set_deadline(&mut self, position: usize, time: i64) {
        let was_earliest = self.deadlines.get(position) == self.earliest;
        self.deadlines.set(position, time);
        self.earliest = if was_earliest { self.deadlines.earliest() } else { self.earliest.min(time) };
    }

    fn remove_at(&mut self, position: usize) {
        match &mut self.fields {
            Fields::Packed(packed) => {
                packed.remove_rows(position..position + 1);
                self.deadlines.shift_remove(position);
            }
            Fields::Table(table) => {
                table.swap_remove(position);
                self.deadlines.swap_remove(position);
            }
        }
        self.earliest = self.deadlines.earliest();
    }
}

impl Default for Hash {
    fn default() -> Hash {
        Hash(Form::Lasting(Fields::default()))
    }
}

/// Fields and values.
impl Hash {
    pub(crate) fn view(&self) -> Hash {
        Hash(match &self.0 {
            Form::Lasting(fields) => Form::Lasting(fields.view()),
            Form::Expiring(old) => Form::Expiring(Box::new(Expiring {
                fields: old.fields.view(),
                deadlines: old.deadlines.clone(),
                earliest: old.earliest,
                hidden: old.hidden.as_ref().map(|hidden| Box::new(hidden.view())),
                hidden_ms: old.hidden_ms,
            })),
        })
    }

    #[inline]
    fn fields(&self) -> &Fields {
        match &self.0 {
            Form::Lasting(fields) => fields,
            Form::Expiring(expiring) => &expiring.fields,
        }
    }

    pub fn len(&self) -> usize {
        self.fields().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Heap bytes owned, in O(1).
    pub fn memory(&self) -> usize {
        match &self.0 {
            Form::Lasting(fields) => fields.memory(),
            Form::Expiring(it) => {
                let hidden =
                    self.hidden().map_or(0, |hidden| allocation_size(size_of::<Hash>()) + hidden.memory());
                allocation_size(size_of::<Expiring>()) + it.fields.memory() + it.deadlines.memory() + hidden
            }
        }
    }

    pub(crate) fn sample_block(&self) -> &[u8] {
        self.fields().sample_block()
    }

    /// Redis's name for the current form.
    pub fn encoding(&self) -> &'static str {
        match (self.fields(), &self.0) {
            (Fields::Packed(_), Form::Lasting(_)) => "listpack",
            (Fields::Packed(_), Form::Expiring(_)) => "listpackex",
            (Fields::Table(_), _) => "hashtable",
        }
    }

    pub fn get(&self, field: &[u8]) -> Option<&[u8]> {
        self.fields().get(field)
    }

    /// Sets a field, which then does not expire, and says whether it is new.
    #[inline]
    pub fn insert(&mut self, field: &[u8], value: &[u8]) -> bool {
        match &mut self.0 {
            Form::Lasting(fields) => fields.insert(field, value).is_none(),
            Form::Expiring(_) => self.insert_until(field, value, NEVER),
        }
    }

    /// Like [`Hash::insert`], but the field keeps its expiry.
    pub fn update(&mut self, field: &[u8], value: &[u8]) -> bool {
        match &mut self.0 {
            Form::Lasting(fields) => fields.insert(field, value).is_none(),
            Form::Expiring(expiring) => expiring.insert(field, value).1,
        }
    }

    /// Whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match &mut self.0 {
            Form::Lasting(fields) => fields.remove(field),
            Form::Expiring(it) => it.fields.position(field).map(|position| it.remove_at(position)).is_some(),
        }
    }

    /// Fields and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.scan(0, usize::MAX).1
    }

    /// The item of [`Hash::iter`] at `index`, which must be below `len()`. O(1) in a table.
    pub fn nth(&self, index: usize) -> (&[u8], &[u8]) {
        self.fields().nth(index)
    }

    /// The next cursor and `count` pairs, or all of a packed hash. Cursor 0 starts and ends a scan.
    pub fn scan(&self, cursor: u64, count: usize) -> (u64, impl Iterator<Item = (&[u8], &[u8])>) {
        self.fields().scan(cursor, count)
    }
}

/// Expiries. Each is the last Unix millisecond in which its field exists.
impl Hash {
    /// Redis's limit, in the year 4199.
    pub const MAX_EXPIRY: i64 = (1 << 46) - 1;

    fn expiring(&mut self) -> &mut Expiring {
        if let Form::Lasting(fields) = &mut self.0 {
            let deadlines = Deadlines::new(vec![NEVER; fields.len()]);
            let fields = std::mem::take(fields);
            let expiring = Expiring { fields, deadlines, earliest: NEVER, hidden: None, hidden_ms: 0 };
            self.0 = Form::Expiring(Box::new(expiring));
        }
        let Form::Expiring(expiring) = &mut self.0 else { unreachable!("it was just made so") };
        expiring
    }

    /// The field's index in [`Hash::iter`], until a field is removed.
    pub fn index_of(&self, field: &[u8]) -> Option<usize> {
        self.fields().position(field)
    }

    /// The expiry of the field at `index`.
    pub fn expiry(&self, index: usize) -> Option<i64> {
        let Form::Expiring(expiring) = &self.0 else { return None };
        Some(expiring.deadlines.get(index)).filter(|time| *time != NEVER)
    }

    pub fn set_expiry(&mut self, index: usize, expiry: Option<i64>) {
        if expiry != self.expiry(index) {
            self.expiring().set_deadline(index, expiry.unwrap_or(NEVER));
        }
    }

    /// Sets a field with its expiry, and says whether it is new.
    pub fn insert_until(&mut self, field: &[u8], value: &[u8], expiry: i64) -> bool {
        let expiring = self.expiring();
        let (position, is_new) = expiring.insert(field, value);
        expiring.set_deadline(position, expiry);
        is_new
    }

    /// The earliest expiry, hidden or not, in O(1).
    #[inline]
    pub fn next_expiry(&self) -> Option<i64> {
        let Form::Expiring(expiring) = &self.0 else { return None };
        let hidden = expiring.hidden.as_deref().and_then(Hash::next_expiry);
        Some(expiring.earliest.min(hidden.unwrap_or(NEVER))).filter(|time| *time != NEVER)
    }

    /// Removes up to `limit` fields whose expiry is before `unix_ms`, and returns how many.
    pub fn remove_expired(&mut self, unix_ms: i64, limit: usize) -> usize {
        let Form::Expiring(expiring) = &mut self.0 else { return 0 };
        let mut removed = expiring.hidden.as_mut().map_or(0, |hidden| hidden.remove_expired(unix_ms, limit));
        expiring.hidden.take_if(|hidden| hidden.is_empty());
        while removed < limit && expiring.earliest < unix_ms {
            expiring.remove_at(expiring.deadlines.position_of_earliest(expiring.earliest));
            removed += 1;
        }
        removed
    }
}

/// Hiding, for a copy of a hash that only its original may remove fields from.
impl Hash {
    /// Sets aside the fields whose expiry is before `unix_ms`, and returns how many others there are.
    /// Reads do not see them, and no field may be written until they are removed or [shown](Hash::show_hidden).
    pub fn hide_expired(&mut self, unix_ms: i64) -> usize {
        // The clock has been set back. Threads that merely differ a little must not take turns at moving all fields.
        if unix_ms < self.expiring().hidden_ms - 1000 {
            self.show_hidden();
        }
        let it = self.expiring();
        it.hidden_ms = unix_ms;
        while it.earliest < unix_ms {
            let position = it.deadlines.position_of_earliest(it.earliest);
            let (field, value) = it.fields.nth(position);
            it.hidden.get_or_insert_default().insert_until(field, value, it.earliest);
            it.remove_at(position);
        }
        self.len()
    }

    pub fn show_hidden(&mut self) {
        let Some(hidden) = self.expiring().hidden.take() else { return };
        for (index, (field, value)) in hidden.iter().enumerate() {
            self.insert_until(field, value, hidden.expiry(index).unwrap_or(NEVER));
        }
    }

    #[inline]
    pub fn hidden(&self) -> Option<&Hash> {
        if let Form::Expiring(it) = &self.0 { it.hidden.as_deref() } else { None }
    }

    /// The number of fields, hidden or not.
    pub fn stored_len(&self) -> usize {
        self.len() + self.hidden().map_or(0, Hash::len)
    }

    /// Whether any field is hidden, or has its expiry before `unix_ms`.
    #[inline]
    pub fn is_overdue(&self, unix_ms: i64) -> bool {
        matches!(&self.0, Form::Expiring(it) if it.earliest < unix_ms || it.hidden.is_some())
    }

    /// Whether any field is left at `unix_ms`.
    pub fn outlasts(&self, unix_ms: i64) -> bool {
        (0..self.len()).any(|index| self.expiry(index).is_none_or(|expiry| unix_ms <= expiry))
            || self.hidden().is_some_and(|hidden| hidden.outlasts(unix_ms))
    }
}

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
    /// A few fields, of which all that expire do so together. It is [`Expiring`] while it changes.
    Few(Fields, SharedExpiry),
    Expiring(Box<Expiring>),
}

/// An expiry, over a bit for each position that has it.
#[derive(Clone, Copy, Debug)]
struct SharedExpiry(u64);

impl SharedExpiry {
    const POSITIONS: usize = 18;

    fn of(it: &Expiring) -> Option<SharedExpiry> {
        let time = if it.earliest == NEVER { 0 } else { it.earliest };
        let fits = it.fields.len() <= SharedExpiry::POSITIONS
            && it.hidden.is_none()
            && (0..=Hash::MAX_EXPIRY).contains(&time);
        let add = |bits: u64, position| match it.deadlines.get(position) {
            NEVER => Some(bits),
            own => (own == time).then_some(bits | 1 << position),
        };
        fits.then(|| (0..it.fields.len()).try_fold((time as u64) << SharedExpiry::POSITIONS, add))?
            .map(SharedExpiry)
    }

    /// The time, if it is that of one of these positions.
    #[inline]
    fn among(self, positions: u64) -> Option<i64> {
        let own = self.0 % (1 << SharedExpiry::POSITIONS);
        (own & positions != 0).then_some((self.0 >> SharedExpiry::POSITIONS) as i64)
    }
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
            Form::Few(fields, expiry) => Form::Few(fields.view(), *expiry),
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
            Form::Lasting(fields) | Form::Few(fields, _) => fields,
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
            Form::Lasting(fields) | Form::Few(fields, _) => fields.memory(),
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
            (Fields::Packed(_), _) => "listpackex",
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
            _ => self.insert_until(field, value, NEVER),
        }
    }

    /// Like [`Hash::insert`], but the field keeps its expiry.
    pub fn update(&mut self, field: &[u8], value: &[u8]) -> bool {
        match &mut self.0 {
            Form::Lasting(fields) => fields.insert(field, value).is_none(),
            _ => self.change(|it| it.insert(field, value).1),
        }
    }

    /// Whether the field was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match &mut self.0 {
            Form::Lasting(fields) => fields.remove(field),
            _ => self.change(|it| it.fields.position(field).map(|position| it.remove_at(position)).is_some()),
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
        if !matches!(self.0, Form::Expiring(_)) {
            let deadlines =
                Deadlines::new((0..self.len()).map(|index| self.expiry(index).unwrap_or(NEVER)).collect());
            let (Form::Lasting(fields) | Form::Few(fields, _)) = &mut self.0 else {
                unreachable!("it is no other")
            };
            let (fields, earliest) = (std::mem::take(fields), deadlines.earliest());
            let expiring = Expiring { fields, deadlines, earliest, hidden: None, hidden_ms: 0 };
            self.0 = Form::Expiring(Box::new(expiring));
        }
        let Form::Expiring(expiring) = &mut self.0 else { unreachable!("it was just made so") };
        expiring
    }

    /// Leaves the hash in the smallest form that can hold the result.
    fn change<T>(&mut self, work: impl FnOnce(&mut Expiring) -> T) -> T {
        let it = self.expiring();
        let result = work(it);
        if let Some(expiry) = SharedExpiry::of(it) {
            self.0 = Form::Few(std::mem::take(&mut it.fields), expiry);
        }
        result
    }

    /// Like [`Hash::get`], for a hash that may still have fields whose expiry is before `unix_ms`.
    #[inline]
    pub fn get_at(&self, field: &[u8], unix_ms: i64) -> Option<&[u8]> {
        let has_expired = || {
            self.index_of(field).and_then(|index| self.expiry(index)).is_some_and(|expiry| expiry < unix_ms)
        };
        self.get(field).filter(|_| !(self.is_overdue(unix_ms) && has_expired()))
    }

    /// The field's index in [`Hash::iter`], until a field is removed.
    pub fn index_of(&self, field: &[u8]) -> Option<usize> {
        self.fields().position(field)
    }

    /// The expiry of the field at `index`.
    pub fn expiry(&self, index: usize) -> Option<i64> {
        match &self.0 {
            Form::Lasting(_) => None,
            Form::Few(_, expiry) => expiry.among(1 << index),
            Form::Expiring(it) => Some(it.deadlines.get(index)).filter(|time| *time != NEVER),
        }
    }

    pub fn set_expiry(&mut self, index: usize, expiry: Option<i64>) {
        if expiry != self.expiry(index) {
            self.change(|it| it.set_deadline(index, expiry.unwrap_or(NEVER)));
        }
    }

    /// Sets a field with its expiry, and says whether it is new.
    pub fn insert_until(&mut self, field: &[u8], value: &[u8], expiry: i64) -> bool {
        self.change(|it| {
            let (position, is_new) = it.insert(field, value);
            it.set_deadline(position, expiry);
            is_new
        })
    }

    /// The earliest expiry, hidden or not, in O(1).
    #[inline]
    pub fn next_expiry(&self) -> Option<i64> {
        let expiring = match &self.0 {
            Form::Lasting(_) => return None,
            Form::Few(_, expiry) => return expiry.among(u64::MAX),
            Form::Expiring(expiring) => expiring,
        };
        let hidden = expiring.hidden.as_deref().and_then(Hash::next_expiry);
        Some(expiring.earliest.min(hidden.unwrap_or(NEVER))).filter(|time| *time != NEVER)
    }

    /// Removes up to `limit` fields whose expiry is before `unix_ms`, and returns how many.
    pub fn remove_expired(&mut self, unix_ms: i64, limit: usize) -> usize {
        if !self.is_overdue(unix_ms) {
            return 0;
        }
        self.change(|it| {
            let mut removed = it.hidden.as_mut().map_or(0, |hidden| hidden.remove_expired(unix_ms, limit));
            it.hidden.take_if(|hidden| hidden.is_empty());
            while removed < limit && it.earliest < unix_ms {
                it.remove_at(it.deadlines.position_of_earliest(it.earliest));
                removed += 1;
            }
            removed
        })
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
        self.next_expiry().is_some_and(|expiry| expiry < unix_ms) || self.hidden().is_some()
    }

    /// Whether any field is left at `unix_ms`.
    pub fn outlasts(&self, unix_ms: i64) -> bool {
        (0..self.len()).any(|index| self.expiry(index).is_none_or(|expiry| unix_ms <= expiry))
            || self.hidden().is_some_and(|hidden| hidden.outlasts(unix_ms))
    }
}

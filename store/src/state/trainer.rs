//! One rule's dictionary: training it on the rule's own values, and replacing it when they have changed.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use herdless_collections::allocation_size;
use parking_lot::Mutex;

use crate::entry::{Charge, Decoder, Encoder, MAX_DICTIONARY_BYTES, Owner, Packing, SAMPLE_BYTES, Savings};

/// Less than this would not pay for a dictionary.
const MIN_TRAINING_BYTES: usize = 128 * 1024;
const MAX_TRAINING_BYTES: usize = 2 << 20;
/// The samples take one part in this many of `maxmemory` at most.
const TRAINING_DIVISOR: u64 = 32;
/// A dictionary has a byte for each this many of its samples.
const BYTES_PER_DICTIONARY_BYTE: usize = 16;
/// Another dictionary is tried after this many times the bytes that the last was trained on.
const PATIENCE: usize = 32;
/// The same, if it had fewer samples than it could use.
const EARLY_PATIENCE: usize = 4;
/// One sample in this many is held back, to compare the dictionaries on.
const HELD_BACK: usize = 8;

/// A string as it is to be stored.
pub(crate) struct Packed {
    pub frame: Vec<u8>,
    pub packing: Packing,
}

struct Dictionary {
    encoder: Encoder,
    decoder: Arc<Decoder>,
    _encoder_charge: Charge,
}

struct Samples {
    strings: Vec<Vec<u8>>,
    bytes: usize,
    /// The strings' whole lengths.
    stands_for: usize,
    charge: Charge,
}

#[derive(Default)]
struct Trainer {
    dictionary: Option<Dictionary>,
    samples: Option<Samples>,
    /// Samples are taken once this many more bytes have been offered.
    bytes_to_retrial: usize,
    /// Whether a string has been offered during this lap.
    was_offered: bool,
}

#[derive(Default)]
pub(crate) struct RuleCompression {
    /// Held while compressing and training, so never under a shard's lock.
    trainer: Mutex<Trainer>,
    pub savings: Arc<Savings>,
    /// Whether a dictionary is on trial, so that compressed values are wanted as samples too.
    is_on_trial: AtomicBool,
}

impl fmt::Debug for RuleCompression {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.savings.fmt(out)
    }
}

impl RuleCompression {
    pub(crate) fn is_on_trial(&self) -> bool {
        self.is_on_trial.load(Relaxed)
    }

    /// Takes the string as a sample if any is wanted, and trains once there are enough. Says whether it has trained.
    pub(crate) fn learn_from(&self, string: &[u8], store: Owner<'_>) -> bool {
        let mut trainer = self.trainer.lock();
        if trainer.bytes_to_retrial > 0 {
            return false;
        }
        let samples = trainer.samples.get_or_insert_with(|| Samples {
            strings: Vec::new(),
            bytes: 0,
            stands_for: 0,
            charge: Charge::new(store, &self.savings, 0),
        });
        let sample = &string[..string.len().min(SAMPLE_BYTES)];
        samples.strings.push(sample.to_vec());
        (samples.bytes, samples.stands_for) =
            (samples.bytes + sample.len(), samples.stands_for + string.len());
        samples.charge.set(samples.bytes);
        let share = Some(store.max_memory / TRAINING_DIVISOR).filter(|share| *share > 0);
        let enough =
            share.map_or(usize::MAX, |share| share as usize).clamp(MIN_TRAINING_BYTES, MAX_TRAINING_BYTES);
        // What stays plain meanwhile is bounded too, for the sake of a server that is loading large values.
        let trains = samples.bytes >= enough || samples.stands_for >= 4 * enough;
        if trains {
            self.train(&mut trainer, PATIENCE, store);
        }
        trains
    }

    /// `None` if there is no dictionary yet, or the string would not be an eighth smaller.
    pub(crate) fn pack(&self, string: &[u8]) -> Option<Packed> {
        let mut trainer = self.trainer.lock();
        trainer.was_offered = true;
        trainer.bytes_to_retrial = trainer.bytes_to_retrial.saturating_sub(string.len());
        let Dictionary { encoder, decoder, .. } = trainer.dictionary.as_ref()?;
        self.is_on_trial.store(trainer.bytes_to_retrial == 0, Relaxed);
        // A piece from the middle tells an image from text at a fraction of the cost.
        let piece =
            string[string.len() / 2..].get(..SAMPLE_BYTES).filter(|_| string.len() > 8 * SAMPLE_BYTES);
        if piece.is_some_and(|piece| encoder.compressed_len(piece) >= piece.len()) {
            return None;
        }
        let frame = encoder.compress(string)?;
        let saved = string.len().checked_sub(frame.len() + size_of::<Packing>())?;
        let pays = saved >= string.len() / 8
            && allocation_size(string.len() - saved) < allocation_size(string.len());
        pays.then(|| Packed { frame, packing: Packing::new(decoder.clone(), string.len(), saved) })
    }

    /// Trains on what a whole lap has found, or gives up what is of no more use. Says whether it has trained.
    pub(crate) fn end_lap(&self, store: Owner<'_>) -> bool {
        let mut trainer = self.trainer.lock();
        let trains = trainer.samples.as_ref().is_some_and(|samples| samples.stands_for >= MIN_TRAINING_BYTES);
        if trains {
            self.train(&mut trainer, EARLY_PATIENCE, store);
        } else if !trainer.was_offered && self.savings.values.load(Relaxed) == 0 {
            self.give_up(&mut trainer);
        } else if self.is_on_trial.swap(false, Relaxed) {
            // The trial may have begun late in the lap, so it gets another.
            trainer.bytes_to_retrial = MIN_TRAINING_BYTES;
        }
        (trainer.samples, trainer.was_offered) = (None, false);
        trains
    }

    /// For a rule that no longer compresses. Its values keep what they need.
    pub(crate) fn stop(&self) {
        self.give_up(&mut self.trainer.lock());
    }

    fn give_up(&self, trainer: &mut Trainer) {
        *trainer = Trainer::default();
        self.is_on_trial.store(false, Relaxed);
    }

    fn train(&self, trainer: &mut Trainer, patience: usize, store: Owner<'_>) {
        let Some(Samples { strings, bytes, stands_for, .. }) = trainer.samples.take() else { return };
        trainer.bytes_to_retrial = stands_for * patience;
        self.is_on_trial.store(false, Relaxed);
        let (held_back, taught) = strings.split_at(strings.len().div_ceil(HELD_BACK));
        let mut content = Vec::with_capacity((bytes / BYTES_PER_DICTIONARY_BYTE).min(MAX_DICTIONARY_BYTES));
        let lengths: Vec<usize> = taught.iter().map(Vec::len).collect();
        // zstd refuses samples that are few or have nothing in common. An empty dictionary then does as well.
        if zstd_safe::train_from_buffer(&mut content, &taught.concat(), &lengths).is_err() {
            content.clear();
        }
        let Some(encoder) = Encoder::new(&content) else { return };
        let size =
            |encoder: &Encoder| held_back.iter().map(|string| encoder.compressed_len(string)).sum::<usize>();
        // The old one stays in memory for its values, so a new one must be clearly better.
        if trainer.dictionary.as_ref().is_none_or(|old| size(&encoder) < size(&old.encoder) / 10 * 9)
            && let Some(decoder) = Decoder::new(&content, store, &self.savings)
        {
            let _encoder_charge = Charge::new(store, &self.savings, encoder.memory());
            trainer.dictionary = Some(Dictionary { encoder, decoder: Arc::new(decoder), _encoder_charge });
        }
    }
}

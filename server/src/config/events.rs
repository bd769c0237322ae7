//! The letters of `notify-keyspace-events`.

use herdless_store::EventClass;

use super::{Setting, Settings};

pub const SETTINGS: &[Setting] = &[Setting::new(
    "notify-keyspace-events",
    "letters",
    "The keyspace events to publish, in Redis's letters, such as KEA.",
    get,
    set,
)
.live()];

/// The classes that `A` stands for, in the order that Redis shows them.
const IN_ALL: [(char, EventClass); 9] = [
    ('g', EventClass::GENERIC),
    ('$', EventClass::STRING),
    ('l', EventClass::LIST),
    ('s', EventClass::SET),
    ('h', EventClass::HASH),
    ('z', EventClass::SORTED_SET),
    ('x', EventClass::EXPIRED),
    ('e', EventClass::EVICTED),
    ('t', EventClass::STREAM),
];

fn all() -> EventClass {
    IN_ALL.iter().map(|(_, class)| *class).collect()
}

fn set(settings: &mut Settings, words: &[String]) -> Result<(), String> {
    let class_of = |letter: char| match letter {
        'A' => Some(all()),
        'm' => Some(EventClass::KEY_MISS),
        'n' => Some(EventClass::NEW),
        // Modules do not exist here, so none of their events is lost.
        'K' | 'E' | 'd' => Some(EventClass::empty()),
        _ => IN_ALL.iter().find(|(known, _)| *known == letter).map(|(_, class)| *class),
    };
    let classes = words[0].chars().map(class_of).collect::<Option<EventClass>>();
    settings.store.events = classes.ok_or("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.")?;
    settings.event_channels = ['K', 'E'].map(|letter| words[0].contains(letter));
    Ok(())
}

fn get(settings: &Settings) -> String {
    let (classes, [keyspace, keyevent]) = (settings.store.events, settings.event_channels);
    let has_all = classes.contains(all());
    let listed = IN_ALL.map(|(letter, class)| (letter, classes.contains(class) && !has_all));
    let others = [
        ('n', classes.contains(EventClass::NEW)),
        ('K', keyspace),
        ('E', keyevent),
        ('m', classes.contains(EventClass::KEY_MISS)),
    ];
    [('A', has_all)]
        .iter()
        .chain(&listed)
        .chain(&others)
        .filter(|(_, on)| *on)
        .map(|(letter, _)| letter)
        .collect()
}

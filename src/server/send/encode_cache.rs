//! Shares per-actor work between connections within one send tick.

use std::{borrow::Cow, sync::OnceLock};

/// Caches the values of the first few keys requested. Most connections request the same keys.
#[derive(Debug)]
pub(crate) struct EncodeCache<K, V>([OnceLock<(K, V)>; 3]);

impl<K, V> Default for EncodeCache<K, V> {
    fn default() -> Self {
        Self([const { OnceLock::new() }; 3])
    }
}

impl<K: Copy + PartialEq, V: Clone> EncodeCache<K, V> {
    pub fn get(&self, key: K, make: impl Fn() -> V) -> Cow<'_, V> {
        self.0
            .iter()
            .map(|cell| cell.get_or_init(|| (key, make())))
            .find(|(known, _)| *known == key)
            .map_or_else(|| Cow::Owned(make()), |(_, value)| Cow::Borrowed(value))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_first_keys_are_worked_out_once_and_later_ones_each_time() {
        let (cache, made) = (EncodeCache::default(), Cell::new(0));
        let values = [1, 2, 1, 3, 4, 2, 4].map(|key| {
            *cache.get(key, || {
                made.set(made.get() + 1);
                key * 10
            })
        });
        assert_eq!((values, made.get()), ([10, 20, 10, 30, 40, 20, 40], 5));
    }
}

//! Divides a replay's bodies into parts that do not touch, so that each can have a thread.

use std::cmp::Reverse;

/// Assigns each of `count` bodies to one of `parts` parts. Bodies that `pairs` connect go in the same part.
pub(super) fn divide(
    count: usize,
    pairs: impl Iterator<Item = (usize, usize)>,
    parts: usize,
) -> Vec<usize> {
    let mut neighbours = vec![Vec::new(); count];
    for (a, b) in pairs {
        neighbours[a].push(b);
        neighbours[b].push(a);
    }
    let (mut islands, mut is_found) = (Vec::new(), vec![false; count]);
    for first in 0..count {
        let (mut island, mut open) = (Vec::new(), vec![first]);
        while let Some(body) = open.pop() {
            if !std::mem::replace(&mut is_found[body], true) {
                island.push(body);
                open.append(&mut neighbours[body]);
            }
        }
        islands.push(island);
    }

    // Assign the largest island first, each to the part with the fewest bodies.
    islands.sort_by_key(|island| Reverse(island.len()));
    let (mut sizes, mut part_of) = (vec![0; parts], vec![0; count]);
    for island in islands {
        let part = (0..parts).min_by_key(|&part| sizes[part]).unwrap_or(0);
        sizes[part] += island.len();
        island.into_iter().for_each(|body| part_of[body] = part);
    }
    part_of
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bodies_that_touch_stay_together_and_the_parts_are_even() {
        assert_eq!(
            divide(6, [(0, 4), (5, 4), (1, 2)].into_iter(), 2),
            [0, 1, 1, 1, 0, 0]
        );
        assert_eq!(divide(3, [(0, 1), (1, 2)].into_iter(), 2), [0; 3]);
    }
}

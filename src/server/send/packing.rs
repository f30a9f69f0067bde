//! Decides how many due records one client's budget has room for, and which snapshot each goes in.

use std::time::Duration;

use super::buffers::DueRecord;
use crate::actor::replication::protocol::{DATAGRAM_OVERHEAD, FRAME, MESSAGE_OVERHEAD};
use crate::server::link::budget::Meter;
use crate::wire::snapshot::{self, HEARTBEAT};

/// The most bytes in one of a client's snapshots.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SnapshotSize(usize);

impl SnapshotSize {
    /// The smallest size that holds the largest record.
    pub const MIN: usize = 512;

    pub fn new(max_size: usize) -> Self {
        Self(max_size.clamp(Self::MIN, snapshot::MAX_BYTES))
    }

    pub fn bytes(self) -> usize {
        self.0
    }

    /// The bits available for records.
    fn room(self) -> usize {
        (self.0 - snapshot::MAX_HEADER_BYTES) * 8
    }
}

impl Default for SnapshotSize {
    fn default() -> Self {
        Self(snapshot::MAX_BYTES)
    }
}

/// The most bytes that a snapshot costs besides its records.
pub(crate) const OVERHEAD: usize =
    snapshot::MAX_HEADER_BYTES + MESSAGE_OVERHEAD + DATAGRAM_OVERHEAD;

/// When more is due than fits, a snapshot waits for this many bytes, so that it is mostly records.
pub(crate) const WORTHWHILE: usize = 4 * OVERHEAD;

/// The bytes set aside for a record of one of the client's own actors.
pub(crate) const OWN_RECORD: usize = 40;

/// The bytes that a send tick may spend, when `own` records of the client's own actors are due.
pub(crate) fn allowance(meter: &Meter, controls_any: bool, own: usize) -> usize {
    // Keep a reserve, so that a later send tick has room for the client's own actors.
    let spare = if controls_any {
        meter.beyond_reserve()
    } else {
        usize::MAX
    };
    let needed = (own * OWN_RECORD).min(meter.for_own() + OWN_RECORD);
    let for_own = (own > 0).then(|| (OVERHEAD + needed).min(meter.headroom()));
    let bytes = meter.for_snapshots().min(spare).max(for_own.unwrap_or(0));
    bytes.min(meter.left_of_frame())
}

/// The most bytes for one client on a send tick, when a frame takes this long. The frame's send ticks share what the
/// transport takes, less some for updates and the game's messages.
pub(crate) fn most_bytes(frame: Duration, rate: f32) -> usize {
    let send_ticks = (frame.as_secs_f32() * rate).round().max(1.0);
    (FRAME - FRAME / 10) / send_ticks as usize
}

/// The bits left for these records in an allowance of `bytes`, after snapshot headers.
pub(crate) fn room_for(records: &[DueRecord], bytes: usize, size: SnapshotSize) -> usize {
    // Keeping groups whole can leave snapshots part empty, and so make more of them.
    let has_groups = records.iter().any(|due| due.key != due.id);
    let per_snapshot = size.room() / if has_groups { 16 } else { 9 };
    bytes.saturating_sub(bytes.div_ceil(per_snapshot) * OVERHEAD) * 8
}

/// How many records to send when only the first `fitted` fit. `is_full` tells that waiting would
/// bring no more room, and `is_worthwhile` that the snapshot should not wait for more.
pub(crate) fn count_to_send(
    records: &[DueRecord],
    fitted: usize,
    is_worthwhile: bool,
    is_full: bool,
) -> usize {
    let own = records.partition_point(DueRecord::goes_first);
    match whole_groups(records, fitted) {
        _ if !is_worthwhile && !is_full => 0,
        // A group that no amount of waiting would fit is sent in parts.
        whole if is_full && whole <= own => fitted,
        whole => whole,
    }
}

/// Whether to send a snapshot with no records, after this long a `silence`. It is `wanted` if the
/// client has a use for one on this send tick.
pub(crate) fn sends_empty(meter: &Meter, silence: Duration, wanted: bool) -> bool {
    wanted && meter.for_snapshots() >= WORTHWHILE
        || silence >= HEARTBEAT && meter.headroom() >= OVERHEAD
        // Clock synchronisation must go on, even if the game's traffic takes the whole budget.
        || silence >= 8 * HEARTBEAT
}

/// How many of the first `count` records can be taken without splitting a group.
pub(crate) fn whole_groups(records: &[DueRecord], count: usize) -> usize {
    records[..count]
        .iter()
        .rposition(|due| due.key != records[count].key)
        .map_or(0, |last| last + 1)
}

/// How many of these records fit in one snapshot. A group is split only if it fills one alone.
pub(crate) fn fitting(records: &[DueRecord], size: SnapshotSize) -> usize {
    let (mut used, mut previous) = (0, None);
    let overflows = |due: &DueRecord| {
        // A group's later members may be sorted anywhere, so assume no previous id for them.
        let after = if due.id == due.key {
            previous.replace(due.id)
        } else {
            None
        };
        used += due.bits.len() + snapshot::id_len(after, due.id);
        used > size.room()
    };
    let Some(count) = records.iter().position(overflows) else {
        return records.len();
    };
    Some(whole_groups(records, count))
        .filter(|&whole| whole > 0)
        .unwrap_or(count)
}

#[cfg(test)]
mod tests {
    use bevy::utils::default;

    use super::*;
    use crate::wire::id::ActorId;

    /// Records of this many bits, each in the group that is named for it.
    fn records(keys: &[u32], bits: usize) -> Vec<DueRecord> {
        let record = |(id, &key)| DueRecord {
            key: ActorId(key),
            bits: 0..bits,
            ..DueRecord::new(ActorId(id), 1.0)
        };
        (0..).zip(keys).map(record).collect()
    }

    /// A budget of 10,000 bytes a second, of which this many were just spent.
    fn meter(spent: usize) -> Meter {
        let mut meter = Meter::default();
        meter.refill(Duration::ZERO, 10_000.0, f32::MAX);
        meter.spend(Duration::ZERO, spent);
        meter
    }

    #[test]
    fn a_clients_own_actors_have_room_when_nothing_else_does() {
        assert_eq!(allowance(&meter(0), true, 0), 1200);
        assert_eq!(allowance(&meter(9000), true, 0), 0);
        assert_eq!(allowance(&meter(9000), true, 2), OVERHEAD + 80);
        assert_eq!(allowance(&meter(10_000), true, 2), 0);
    }

    #[test]
    fn groups_leave_room_for_more_headers() {
        assert_eq!(
            room_for(&records(&[0, 1], 0), 900, default()),
            (900 - OVERHEAD) * 8
        );
        assert_eq!(
            room_for(&records(&[0, 0], 0), 900, default()),
            (900 - 2 * OVERHEAD) * 8
        );
    }

    #[test]
    fn a_group_is_sent_whole_unless_it_could_never_fit() {
        let (late_group, one_group) = (records(&[0, 1, 1, 1], 0), records(&[0; 4], 0));
        assert_eq!(count_to_send(&late_group, 3, true, false), 1);
        assert_eq!(count_to_send(&late_group, 3, false, false), 0);
        assert_eq!(count_to_send(&one_group, 3, true, false), 0);
        assert_eq!(count_to_send(&one_group, 3, true, true), 3);

        let mut behind_own = late_group;
        behind_own[0].priority = f32::INFINITY;
        assert_eq!(count_to_send(&behind_own, 3, true, false), 1);
        assert_eq!(count_to_send(&behind_own, 3, true, true), 3);
    }

    #[test]
    fn a_snapshot_ends_before_a_group_that_would_not_fit_in_it() {
        assert_eq!(fitting(&records(&[0, 1, 1, 1], 2500), default()), 1);
        assert_eq!(fitting(&records(&[0; 4], 2500), default()), 3);
        assert_eq!(fitting(&records(&[0, 1], 2500), default()), 2);
    }

    #[test]
    fn the_clock_is_kept_however_little_budget_is_left() {
        assert!(sends_empty(&meter(0), Duration::ZERO, true));
        assert!(!sends_empty(&meter(0), Duration::ZERO, false));
        assert!(sends_empty(&meter(9000), HEARTBEAT, false));
        assert!(!sends_empty(&meter(10_000), HEARTBEAT, true));
        assert!(sends_empty(&meter(10_000), 8 * HEARTBEAT, false));
    }
}

//! What can go wrong with a recording or a saved world.

use std::{io, sync::Arc};

use bevy::prelude::Entity;

/// Why a recording or a saved world could not be written or read.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The reader or writer failed.
    #[error("{0}. Check the path, its permissions and the free space")]
    Io(Arc<io::Error>),
    /// The file is of some other format.
    #[error("this is not a recording or a saved world of `bevy_replicon_actors`. Check the path")]
    Foreign,
    /// The file has this later version of the format.
    #[error(
        "the file has version {0} of the format, which is newer than this build. Update the game"
    )]
    Newer(u32),
    /// A saved world was opened as a recording, or the reverse.
    #[error("the file is a {0}")]
    OtherKind(&'static str),
    /// The file ends before it holds anything.
    #[error("the file was cut short before it held anything. Use another copy")]
    CutShort,
    /// The file is not as it was written.
    #[error("the file is damaged: {0}. Use another copy")]
    Damaged(&'static str),
    /// One of the format's limits was passed.
    #[error("the limit of {0} was passed")]
    TooLarge(&'static str),
    /// The writer could not keep up with the game.
    #[error("the writer fell too far behind the game. Record to a faster disk")]
    TooSlow,
    /// A value of the game's could not be serialized.
    #[error("`{0}` could not be serialized: {1}")]
    Value(String, String),
    /// These replicated components or visibility filters are neither registered for recording nor skipped.
    #[error(
        "the world was not saved, since it would lack these replicated components or visibility filters: {0}. Register each with `record`, or else `skip_recording`"
    )]
    LeftOut(String),
    /// This entity could not be restored, for this reason.
    #[error("{0} cannot be saved, since {1}")]
    Unsaveable(Entity, &'static str),
    /// A saved value of this name does not fit the type that now has the name.
    #[error(
        "the saved {0:?} does not fit its type ({1:.200}). Add a migration with `migrate_recorded`, or give the type a new name to drop the old values"
    )]
    Changed(String, String),
    /// The operation is not allowed in this peer's current role, such as restoring a world on a client.
    #[error("{0}")]
    WrongPeer(&'static str),
}

impl RecordingError {
    pub(super) const TOO_MUCH_MEMORY: Self = Self::TooLarge("256 MiB of decoded values");
}

impl From<io::Error> for RecordingError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

pub(crate) type Result<T, E = RecordingError> = std::result::Result<T, E>;

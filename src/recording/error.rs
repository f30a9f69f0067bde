//! What can go wrong with a recording or a saved world.

use std::{io, sync::Arc};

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
    /// This peer's part in a match does not allow it.
    #[error("{0}")]
    WrongPeer(&'static str),
}

impl From<io::Error> for RecordingError {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

pub(crate) type Result<T, E = RecordingError> = std::result::Result<T, E>;

//! The crate's own values in a file, which are no components as they stand.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    cbor::{
        read::{Reading, decode},
        write::encode,
    },
    segment::What,
    state::Values,
};
use crate::recording::error::{RecordingError, Result};

pub(crate) trait OwnValue: Serialize + DeserializeOwned {
    const NAME: &str;

    fn try_set(&self) -> Result<What> {
        match encode(self) {
            Ok(value) => Ok(What::Set(Self::NAME.into(), value)),
            Err(cause) => Err(RecordingError::Value(Self::NAME.into(), cause)),
        }
    }

    /// For a recording, whose own values are all far smaller than the limit.
    fn set(&self) -> What {
        self.try_set().unwrap_or_else(|_| Self::remove())
    }

    fn remove() -> What {
        What::Remove(Self::NAME.into())
    }

    fn read(values: &Values, reading: &mut Reading) -> Result<Option<Self>> {
        let found = values.get(Self::NAME).map(|bytes| decode(bytes, reading));
        found.transpose().map_err(|_| match reading.is_full() {
            true => RecordingError::TOO_MUCH_MEMORY,
            false => RecordingError::Damaged("one of the crate's values cannot be read"),
        })
    }

    /// `None` also if it cannot be read.
    fn of(values: &Values) -> Option<Self> {
        Self::read(values, &mut Reading::default()).ok()?
    }
}

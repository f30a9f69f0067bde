//! Values that the crate itself stores in a file, and that are not components.

use serde::{Serialize, de::DeserializeOwned};

use super::cbor::read::{Reading, decode};
use super::{cbor::write::encode, segment::What, state::Values};
use crate::recording::error::{RecordingError, Result};

pub(crate) trait OwnValue: Serialize + DeserializeOwned {
    const NAME: &str;

    fn try_set(&self) -> Result<What> {
        match encode(self) {
            Ok(value) => Ok(What::Set(Self::NAME.into(), value)),
            Err(cause) => Err(RecordingError::Value(Self::NAME.into(), cause)),
        }
    }

    /// Like `try_set`, for values far below the size limit. If encoding fails anyway, the value is removed instead.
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

    /// Like `read`, but a value that cannot be decoded gives `None`.
    fn of(values: &Values) -> Option<Self> {
        Self::read(values, &mut Reading::default()).ok()?
    }
}

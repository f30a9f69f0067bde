//! Encodes values for a file.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeOwned, de::Error as _};

use super::segment::{Encoded, MAX_VALUE, TypeName, What};
use super::state::Values;

/// CBOR keeps the names of fields and variants, so a later build can tell that its type differs.
pub(super) fn encode<T: Serialize>(value: &T) -> Result<Encoded, String> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(|error| error.to_string())?;
    match bytes.len() {
        ..=MAX_VALUE => Ok(bytes.into()),
        _ => Err("it takes more than 1 MiB. Split it among entities".into()),
    }
}

/// Fails unless `T` has a place for all that the bytes hold.
pub(super) fn decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, String> {
    struct Whole<T>(T);

    impl<'de, T: Deserialize<'de>> Deserialize<'de> for Whole<T> {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            let mut unknown = None;
            let value = serde_ignored::deserialize(input, |path| {
                _ = unknown.get_or_insert(path.to_string())
            })?;
            unknown.map_or(Ok(Self(value)), |path| {
                Err(D::Error::custom(format!("unknown field {path:?}")))
            })
        }
    }

    match ciborium::from_reader(&mut bytes) {
        Ok(Whole(value)) if bytes.is_empty() => Ok(value),
        Err(ciborium::de::Error::Semantic(_, error)) => Err(error),
        _ => Err("it has another number of fields".into()),
    }
}

/// One of the crate's values that is no component as it stands.
pub(super) trait OwnValue: Serialize + DeserializeOwned {
    const NAME: &str;

    fn entry(&self) -> (TypeName, Encoded) {
        // Each is plain data, far smaller than the limit.
        (Self::NAME.into(), encode(self).unwrap_or_default())
    }

    fn set(&self) -> What {
        let (name, value) = self.entry();
        What::Set(name, value)
    }

    fn remove() -> What {
        What::Remove(Self::NAME.into())
    }

    fn of(values: &Values) -> Option<Self> {
        decode(values.get(Self::NAME)?).ok()
    }
}

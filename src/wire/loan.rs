//! The state that a client reports for an actor whose movement the server has lent to it. It is sent as an input.

use bevy::math::{DVec3, IVec3, Quat, Vec3, Vec4};

use super::extra_values::Key;
use crate::core::motion::state::RigidBodyState;

/// The key of a `Claim` among one tick's inputs.
pub(crate) const LOAN_KEY: Key = 0;
/// The size of a `Claim`. Each field has a fixed offset, so that most bytes are the same as on the tick before.
pub(crate) const LOAN_BYTES: usize = 41;

const PER_METRE: f64 = 1000.0;
/// Quantization steps per metre a second, or per radian a second.
const PER_RATE: f32 = 80.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    /// Relative to the frame if there is one, and otherwise in the world.
    pub state: RigidBodyState,
    /// The bits of the server's entity that the actor rides, or zero.
    pub frame: u64,
    /// The actor's teleport counter, as the client knows it. A claim from before the latest teleport is stale.
    pub teleports: u8,
}

impl Claim {
    pub fn write(&self, origin: DVec3) -> [u8; LOAN_BYTES] {
        let state = &self.state;
        let position = ((state.position.as_dvec3() + zero(self.frame, origin)) * PER_METRE)
            .round()
            .as_ivec3();
        let rotation = (Vec4::from(state.rotation) * f32::from(i16::MAX)).to_array();
        let rates = [state.linear_velocity, state.angular_velocity]
            .map(|rate| (rate * PER_RATE).to_array());
        let shorts = rotation.into_iter().chain(rates.into_iter().flatten());
        let mut bytes = (position.to_array().into_iter().flat_map(i32::to_le_bytes))
            .chain(shorts.flat_map(|value| (value.round() as i16).to_le_bytes()))
            .chain(self.frame.to_le_bytes());
        std::array::from_fn(|_| bytes.next().unwrap_or(self.teleports))
    }

    pub fn read(bytes: &[u8], origin: DVec3) -> Option<Self> {
        let bytes: &[u8; LOAN_BYTES] = bytes.try_into().ok()?;
        let (longs, shorts) = (bytes[..12].as_chunks().0, bytes[12..].as_chunks().0);
        let position =
            IVec3::from_array(std::array::from_fn(|axis| i32::from_le_bytes(longs[axis])));
        let shorts: [f32; 10] =
            std::array::from_fn(|index| i16::from_le_bytes(shorts[index]).into());
        let frame = u64::from_le_bytes(*bytes[32..].first_chunk()?);
        let state = RigidBodyState {
            position: (position.as_dvec3() / PER_METRE - zero(frame, origin)).as_vec3(),
            rotation: Quat::from_vec4(Vec4::from_slice(&shorts).try_normalize()?),
            linear_velocity: Vec3::from_slice(&shorts[4..]) / PER_RATE,
            angular_velocity: Vec3::from_slice(&shorts[7..]) / PER_RATE,
            ..Default::default()
        };
        Some(Self {
            state,
            frame,
            teleports: bytes[LOAN_BYTES - 1],
        })
    }
}

/// The offset to shared coordinates. A pose within a frame has none.
fn zero(frame: u64, origin: DVec3) -> DVec3 {
    if frame == 0 { origin } else { DVec3::ZERO }
}

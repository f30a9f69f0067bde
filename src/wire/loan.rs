//! The state that a client claims for an actor that it was lent. It travels as an input.

use bevy::math::{DVec3, IVec3, Quat, Vec3, Vec4};

use crate::core::state::RigidBodyState;

/// Its key among one tick's inputs.
pub(crate) const LOAN_KEY: u8 = 0;
/// Each field has a fixed place, so that most bytes are the same as on the tick before.
pub(crate) const LOAN_BYTES: usize = 33;

const PER_METRE: f64 = 1000.0;
/// Of metres, or radians, a second.
const PER_RATE: f32 = 80.0;

/// `teleports` is the count that the client knows of. A claim from before the latest is stale.
pub(crate) fn write(state: &RigidBodyState, teleports: u8, origin: DVec3) -> [u8; LOAN_BYTES] {
    let position = ((state.position.as_dvec3() + origin) * PER_METRE)
        .round()
        .as_ivec3();
    let rotation = (Vec4::from(state.rotation) * f32::from(i16::MAX)).to_array();
    let rates =
        [state.linear_velocity, state.angular_velocity].map(|rate| (rate * PER_RATE).to_array());
    let shorts = rotation.into_iter().chain(rates.into_iter().flatten());
    let mut bytes = (position.to_array().into_iter().flat_map(i32::to_le_bytes))
        .chain(shorts.flat_map(|value| (value.round() as i16).to_le_bytes()));
    std::array::from_fn(|_| bytes.next().unwrap_or(teleports))
}

pub(crate) fn read(bytes: &[u8], origin: DVec3) -> Option<(RigidBodyState, u8)> {
    let bytes: &[u8; LOAN_BYTES] = bytes.try_into().ok()?;
    let (longs, shorts) = (bytes[..12].as_chunks().0, bytes[12..].as_chunks().0);
    let position = IVec3::from_array(std::array::from_fn(|axis| i32::from_le_bytes(longs[axis])));
    let shorts: [f32; 10] = std::array::from_fn(|index| i16::from_le_bytes(shorts[index]).into());
    let state = RigidBodyState {
        position: (position.as_dvec3() / PER_METRE - origin).as_vec3(),
        rotation: Quat::from_vec4(Vec4::from_slice(&shorts).try_normalize()?),
        linear_velocity: Vec3::from_slice(&shorts[4..]) / PER_RATE,
        angular_velocity: Vec3::from_slice(&shorts[7..]) / PER_RATE,
        ..Default::default()
    };
    Some((state, bytes[LOAN_BYTES - 1]))
}

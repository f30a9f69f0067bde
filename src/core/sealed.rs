//! Keeps the crate's `App` extensions from being implemented for other types.

use bevy::app::App;

pub trait Sealed {
    fn app(&mut self) -> &mut App;
}

impl Sealed for App {
    fn app(&mut self) -> &mut App {
        self
    }
}

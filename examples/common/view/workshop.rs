//! Makes the coloured parts that models are built from.

use bevy::{ecs::system::SystemParam, prelude::*};

use super::meshes;

pub type Part = (Mesh3d, MeshMaterial3d<StandardMaterial>, Transform);

#[derive(SystemParam)]
pub struct Workshop<'w> {
    meshes: ResMut<'w, Assets<Mesh>>,
    materials: ResMut<'w, Assets<StandardMaterial>>,
}

impl Workshop<'_> {
    /// A colour with some transparency gives glass.
    pub fn part(&mut self, mesh: impl Into<Mesh>, colour: Color, pose: Transform) -> Part {
        let material = StandardMaterial {
            perceptual_roughness: 0.8,
            ..colour.into()
        };
        (
            Mesh3d(self.meshes.add(mesh)),
            MeshMaterial3d(self.materials.add(material)),
            pose,
        )
    }

    pub fn shape(&mut self, mesh: impl Into<Mesh>, colour: Color, at: Vec3) -> Part {
        self.part(mesh, colour, Transform::from_translation(at))
    }

    pub fn block(&mut self, size: Vec3, colour: Color, at: Vec3) -> Part {
        self.shape(meshes::bevelled_box(size), colour, at)
    }
}

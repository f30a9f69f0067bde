//! Meshes that show their edges and their spin, with no textures to load.

use bevy::{
    asset::RenderAssetUsages,
    mesh::{Indices, PrimitiveTopology},
    prelude::*,
};

/// A box whose bevelled edges catch the light, so that stacked boxes stay distinct.
pub fn bevelled_box(size: Vec3) -> Mesh {
    let half = size / 2.0;
    let bevel = (0.14 * half.min_element()).min(0.08);
    let core = half - bevel;

    let (mut positions, mut normals, mut indices) = (Vec::new(), Vec::new(), Vec::new());
    for axis in 0..3 {
        for sign in [1.0, -1.0] {
            let [out, across, up] = [0, 1, 2].map(|turn| Vec3::AXES[(axis + turn) % 3]);
            let (out, across) = (out * sign, across * sign);
            // Each face is a grid of 4 by 4 points: its outer ring bends round the edges.
            let first = positions.len() as u32;
            let stops = [-half, -core, core, half];
            for row in stops {
                for column in stops {
                    let point = out * half + across * column + up * row;
                    let centre = point.clamp(-core, core);
                    let normal = (point - centre).normalize();
                    positions.push(centre + normal * bevel);
                    normals.push(normal);
                }
            }
            for cell in [0, 1, 2, 4, 5, 6, 8, 9, 10] {
                indices.extend([0, 1, 5, 0, 5, 4].map(|corner| first + cell + corner));
            }
        }
    }
    triangles(positions, normals).with_inserted_indices(Indices::U32(indices))
}

/// A ball with a dark band.
pub fn banded_ball(radius: f32) -> Mesh {
    painted(Sphere::new(radius).mesh().uv(24, 20), |point| {
        let in_band = point.z.abs() < 0.2 * radius;
        Color::WHITE.darker(if in_band { 0.8 } else { 0.0 })
    })
}

/// A level square of `tiles` by `tiles`, in two shades of the material's colour.
pub fn chequers(side: f32, tiles: u32) -> Mesh {
    let corners = [(0, 0), (0, 1), (1, 1), (0, 0), (1, 1), (1, 0)];
    let (mut positions, mut colours) = (Vec::new(), Vec::new());
    for x in 0..tiles {
        for z in 0..tiles {
            let shade = if (x + z) % 2 == 0 { 1.0 } else { 0.84 };
            for (dx, dz) in corners {
                let share = UVec2::new(x + dx, z + dz).as_vec2() / tiles as f32;
                positions.push(((share - 0.5) * side).extend(0.0).xzy());
                colours.push([shade, shade, shade, 1.0]);
            }
        }
    }
    let normals = vec![Vec3::Y; positions.len()];
    triangles(positions, normals).with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colours)
}

/// Colours each vertex by its position.
pub fn painted(mesh: Mesh, colour: impl Fn(Vec3) -> Color) -> Mesh {
    let colours: Vec<_> = mesh
        .attribute(Mesh::ATTRIBUTE_POSITION)
        .and_then(|positions| positions.as_float3())
        .unwrap_or_default()
        .iter()
        .map(|&point| colour(point.into()).to_linear().to_f32_array())
        .collect();
    mesh.with_inserted_attribute(Mesh::ATTRIBUTE_COLOR, colours)
}

fn triangles(positions: Vec<Vec3>, normals: Vec<Vec3>) -> Mesh {
    Mesh::new(
        PrimitiveTopology::TriangleList,
        RenderAssetUsages::default(),
    )
    .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, positions)
    .with_inserted_attribute(Mesh::ATTRIBUTE_NORMAL, normals)
}

/// A wheel on the X axis. It has few sides, so that it can be seen to turn.
pub fn tyre(radius: f32) -> Mesh {
    let upright = Cylinder::new(radius, 0.35).mesh().resolution(10).build();
    upright.rotated_by(Quat::from_rotation_arc(Vec3::Y, Vec3::X))
}

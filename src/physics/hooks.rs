//! Runs the game's Rapier hooks for replays and for character movement.

use std::sync::{LazyLock, Mutex, PoisonError};

use bevy::{
    ecs::system::{ReadOnlySystemParam, SystemParamItem, SystemState},
    prelude::*,
};
use bevy_rapier3d::{
    prelude::*,
    rapier::{
        dynamics::RigidBodyBuilder,
        geometry::{ColliderBuilder, ColliderHandle, ContactManifold, SolverContact},
        pipeline::{
            self, ContactModificationContext, PairFilterContext, PhysicsHooks, PhysicsWorld,
        },
    },
};

use super::{queries::convex::Gap, scene::Scene};
use crate::core::problems::ActorProblems;

type Lend = dyn FnMut(&World, &mut dyn FnMut(&dyn PhysicsHooks)) + Send;

/// Fetches the game's hooks from the world, with their type erased.
#[derive(Resource)]
struct ReplayHooks(Mutex<Box<Lend>>);

pub(crate) fn register<H>(world: &mut World)
where
    H: ReadOnlySystemParam + 'static,
    for<'w, 's> SystemParamItem<'w, 's, H>: BevyPhysicsHooks,
{
    let mut state = SystemState::<H>::new(world);
    let lend = move |world: &World, run: &mut dyn FnMut(&dyn PhysicsHooks)| match state.get(world) {
        Ok(hooks) => run(&Adapter(hooks)),
        Err(_) => run(&()),
    };
    world.insert_resource(ReplayHooks(Mutex::new(Box::new(lend))));
}

pub(super) fn with_hooks(world: &World, mut run: impl FnMut(&dyn PhysicsHooks)) {
    match world.get_resource::<ReplayHooks>() {
        Some(hooks) => hooks.0.lock().unwrap_or_else(PoisonError::into_inner)(world, &mut run),
        None => run(&()),
    }
}

/// Runs the game's hooks on a contact between a collider and a moving character's collider. Returns the
/// surface velocity that the hooks set, or `None` if they let the character through.
pub(super) fn ask_hooks(
    game: &World,
    scene: Scene,
    pair: [ColliderHandle; 2],
    gap: Gap,
) -> Option<Vec3> {
    check_registered(game);
    let [first, second] = pair.map(|handle| &scene.colliders[handle]);
    let active = first.active_hooks() | second.active_hooks();
    let pair = pair_context(scene, pair);
    let mut answer = Some(Vec3::ZERO);
    with_hooks(game, |hooks| {
        if active.contains(pipeline::ActiveHooks::FILTER_CONTACT_PAIRS)
            && !hooks
                .filter_contact_pair(&pair)
                .is_some_and(|flags| flags.contains(SolverFlags::COMPUTE_IMPULSES))
        {
            answer = None;
        } else if active.contains(pipeline::ActiveHooks::MODIFY_SOLVER_CONTACTS) {
            // A character that is partway through a one-way platform must have entered from its open side.
            let behind = Gap {
                normal: -gap.normal,
                ..gap
            };
            answer = modify_contact(hooks, &pair, gap).filter(|_| {
                gap.distance > -PASSING_DEPTH || modify_contact(hooks, &pair, behind).is_some()
            });
        }
    });
    answer
}

/// Whether the game's hooks let a sensor and a character's collider overlap, as Rapier asks before it raises an event.
pub(super) fn may_overlap(game: &World, scene: Scene, pair: [ColliderHandle; 2]) -> bool {
    let [first, second] = pair.map(|handle| &scene.colliders[handle]);
    let mut answer = true;
    if (first.active_hooks() | second.active_hooks())
        .contains(pipeline::ActiveHooks::FILTER_INTERSECTION_PAIR)
    {
        check_registered(game);
        let pair = pair_context(scene, pair);
        with_hooks(game, |hooks| answer = hooks.filter_intersection_pair(&pair));
    }
    answer
}

fn pair_context(scene: Scene<'_>, [first, second]: [ColliderHandle; 2]) -> PairFilterContext<'_> {
    PairFilterContext {
        bodies: scene.bodies,
        colliders: scene.colliders,
        collider1: first,
        collider2: second,
        rigid_body1: scene.colliders[first].parent(),
        rigid_body2: scene.colliders[second].parent(),
    }
}

fn modify_contact(
    hooks: &dyn PhysicsHooks,
    pair: &PairFilterContext,
    mut gap: Gap,
) -> Option<Vec3> {
    let [first, second] = [pair.collider1, pair.collider2].map(|handle| &pair.colliders[handle]);
    let mut manifold = ContactManifold::new();
    manifold.local_n1 = first.rotation().inverse() * gap.normal;
    manifold.local_n2 = second.rotation().inverse() * -gap.normal;
    let mut contacts = Vec::from_iter(*ANY_CONTACT);
    for contact in &mut contacts {
        (contact.anchor1, contact.anchor2) = (gap.point, gap.point + gap.normal * gap.distance);
        contact.dist = gap.distance.min(0.0);
    }
    hooks.modify_solver_contacts(&mut ContactModificationContext {
        bodies: pair.bodies,
        colliders: pair.colliders,
        collider1: pair.collider1,
        collider2: pair.collider2,
        rigid_body1: pair.rigid_body1,
        rigid_body2: pair.rigid_body2,
        manifold: &manifold,
        solver_contacts: &mut contacts,
        normal: &mut gap.normal,
        friction: &mut first.friction(),
        restitution: &mut first.restitution(),
        user_data: &mut 0,
    });
    Some(contacts.first()?.tangent_velocity)
}

/// A mover that is deeper than this in a collider, in metres, was not stopped by it.
const PASSING_DEPTH: f32 = 0.005;

/// `SolverContact` has no public constructor, so this has Rapier make one to copy.
static ANY_CONTACT: LazyLock<Option<SolverContact>> = LazyLock::new(|| {
    let mut world = PhysicsWorld::new();
    world.insert(RigidBodyBuilder::fixed(), ColliderBuilder::ball(1.0));
    world.insert(
        RigidBodyBuilder::dynamic().translation(Vec3::Y),
        ColliderBuilder::ball(1.0),
    );
    world.step();
    let manifold = world
        .narrow_phase
        .contact_pairs()
        .next()?
        .manifolds
        .first()?;
    manifold.data.solver_contacts.first().copied()
});

/// Reports that the game has not called `add_replay_hooks`, if so. Call it on meeting a collider that has hooks.
pub(crate) fn check_registered(game: &World) {
    if !game.contains_resource::<ReplayHooks>() {
        game.resource::<ActorProblems>().report("hooks", || {
            "a collider has `ActiveHooks`, but replays and characters do not know the game's hooks. Call `add_replay_hooks` on every peer, with the type that Rapier's plugin has.".into()
        });
    }
}

/// Adapts Bevy hooks to Rapier's trait. Rapier's plugin keeps its own adapter private.
struct Adapter<H>(H);

impl<H: BevyPhysicsHooks> PhysicsHooks for Adapter<H> {
    fn filter_contact_pair(&self, raw: &PairFilterContext) -> Option<SolverFlags> {
        self.0.filter_contact_pair(PairFilterContextView { raw })
    }

    fn filter_intersection_pair(&self, raw: &PairFilterContext) -> bool {
        self.0
            .filter_intersection_pair(PairFilterContextView { raw })
    }

    fn modify_solver_contacts(&self, raw: &mut ContactModificationContext) {
        self.0
            .modify_solver_contacts(ContactModificationContextView { raw });
    }
}

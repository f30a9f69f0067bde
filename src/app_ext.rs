//! The `App` extension that registers a game's own types.

use bevy::{
    ecs::{
        component::Mutable,
        entity::MapEntities,
        system::{ReadOnlySystemParam, SystemParamItem},
    },
    prelude::*,
};
use bevy_rapier3d::prelude::BevyPhysicsHooks;
use bevy_replicon::prelude::VisibilityFilter;
#[cfg(feature = "server")]
use bevy_replicon::{
    server::visibility::filters_mask::FilterBit, shared::replication::visibility::ComponentsScope,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::actor::replication::{events, extra_values};
use crate::core::sealed::Sealed;
use crate::physics::hooks;
use crate::simulation::input::{components::ActorInput, sampling};
use crate::simulation::rules::registry::{self, MovementRules, SharedForce};
use crate::smoothing::values;

impl ActorAppExt for App {}

/// Registers a game's own types. Call these after adding `ActorPlugins`, in the same order on
/// every peer.
pub trait ActorAppExt: Sealed {
    /// Sends this input from the client that controls an actor. Rules register their own input.
    fn add_actor_input<I: ActorInput>(&mut self) -> &mut Self {
        sampling::register::<I>(self.app());
        #[cfg(feature = "recording")]
        crate::recording::register::register_input::<I>(self.app());
        self
    }

    /// Like `add_actor_input`, but the server also forwards the input, presses included, to the
    /// other clients that have the actor, as soon as it arrives. Those clients run the actor's
    /// rules with it, but raise no event that it causes.
    ///
    /// [`CharacterInput`](crate::CharacterInput) and [`CharacterActions`](crate::CharacterActions)
    /// are always relayed.
    fn relay_actor_input<I: ActorInput>(&mut self) -> &mut Self {
        sampling::relay::<I>(self.app(), |_, _| true);
        self.add_actor_input::<I>()
    }

    /// Runs these rules for each actor that has an `R`, and replicates that component as the rules' state.
    fn add_movement_rules<R: MovementRules>(&mut self) -> &mut Self {
        registry::register_rules::<R>(self.app());
        #[cfg(feature = "recording")]
        crate::recording::register::register_input::<R::Input>(self.app());
        self
    }

    /// Applies this force to each actor that has the component.
    fn add_shared_force<F: SharedForce>(&mut self) -> &mut Self {
        registry::register_force::<F>(self.app());
        self
    }

    /// Sends a small component in its actor's record, so that it changes on the same tick as the
    /// pose. It may take up to 64 bytes; see [`quantize`](crate::quantize). Entities marked
    /// `#[entities]` are translated. A client may miss a value that soon changes again.
    fn replicate_with_movement<C>(&mut self) -> &mut Self
    where
        C: Component<Mutability = Mutable> + Serialize + DeserializeOwned,
    {
        extra_values::carry::<C, false>(self.app());
        self
    }

    /// Sends `C` only to the client that controls its actor, or that controls an actor carrying it. `C` must be a
    /// `MovementRules` component, or be [replicated with movement](Self::replicate_with_movement).
    ///
    /// `C` is left out of the spawn, so it reaches the owner about a tenth of a second after the actor. Other clients
    /// do not run owner-only rules, and get those rules' input only if it is relayed.
    fn send_to_owner_only<C: Component>(&mut self) -> &mut Self {
        let world = self.app().world_mut();
        (world.get_resource_or_init::<extra_values::Registered>()).add_owner_only::<C>();
        self
    }

    /// Gives each actor with a `C` a [`DrawnValue<C>`](crate::DrawnValue) on this peer, which changes smoothly. `blend`
    /// interpolates between two values by a fraction from 0 to 1.
    ///
    /// `C` must be a `MovementRules` component, or be [replicated with movement](Self::replicate_with_movement).
    fn add_drawn_value<C>(&mut self, blend: fn(&C, &C, f32) -> C) -> &mut Self
    where
        C: Component + Clone + DeserializeOwned,
    {
        if values::register(self.app(), blend) {
            #[cfg(feature = "client")]
            crate::client::drawn_values::register::<C>(self.app());
        }
        self
    }

    /// Lets the server [`announce`](crate::ActorCommandsExt::announce) this event. It is sent
    /// reliably. If it holds entities, use [`add_mapped_actor_event`](Self::add_mapped_actor_event).
    fn add_actor_event<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
        &mut self,
    ) -> &mut Self {
        if events::register::<E>(self.app()) {
            #[cfg(feature = "server")]
            crate::server::send::events::register::<E>(self.app());
            #[cfg(feature = "client")]
            crate::client::life::events::register::<E>(self.app());
        }
        self
    }

    /// Like [`add_actor_event`](Self::add_actor_event), but each client maps the event's entities to its own. An entity
    /// that the client lacks is mapped to an empty entity.
    fn add_mapped_actor_event<E>(&mut self) -> &mut Self
    where
        E: Serialize + DeserializeOwned + Clone + MapEntities + Send + Sync + 'static,
    {
        self.add_actor_event::<E>();
        if events::note_mapped::<E>(self.app().world_mut()) {
            #[cfg(feature = "client")]
            crate::client::life::events::register_mapping::<E>(self.app());
        }
        self
    }

    /// Makes replays use the game's physics hooks: the type that `RapierPhysicsPlugin` was given.
    fn add_replay_hooks<H>(&mut self) -> &mut Self
    where
        H: ReadOnlySystemParam + 'static,
        for<'w, 's> SystemParamItem<'w, 's, H>: BevyPhysicsHooks,
    {
        hooks::register::<H>(self.app().world_mut());
        self
    }

    /// Declares that a replicon visibility filter hides only components, not whole entities.
    ///
    /// The filter then also hides those components where they travel with the movement. Replicon does not expose a
    /// filter's scope, so without this call an actor's whole movement is withheld from a client that the filter denies,
    /// and a message is logged. Call it after `add_visibility_filter`. For an `AllExcept` scope it takes one more of
    /// replicon's 32 visibility bits.
    fn keep_movement_visible<F: VisibilityFilter>(&mut self) -> &mut Self {
        #[cfg(feature = "server")]
        crate::server::interest::filters::declare_filter::<F>(self.app());
        self
    }

    /// Like [`keep_movement_visible`](Self::keep_movement_visible), for a bit that the game sets
    /// itself. `S` is the scope that the bit was registered with.
    #[cfg(feature = "server")]
    fn keep_movement_visible_under<S: ComponentsScope>(&mut self, bit: FilterBit) -> &mut Self {
        crate::server::interest::filters::declare::<S>(self.app().world_mut(), bit);
        self
    }
}

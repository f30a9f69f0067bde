//! Lets a test change messages as they are sent.

use std::{cell::RefCell, rc::Rc};

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};

use super::wire::Addressed;
use crate::{actor::replication::protocol::Channels, core::stages::Stage, server::link::updates};

/// Replicon's updates leave the server in slices, so its hooks see them earlier, while they are whole.
pub(super) fn plugin(app: &mut App) {
    app.init_non_send::<UpdateHooks>().add_systems(
        Stage::AfterSend,
        pass_updates
            .after(updates::tell_bodies)
            .before(updates::queue)
            .ambiguous_with_all(),
    );
}

#[derive(Clone, Default)]
pub(super) struct Hook(Option<Rc<RefCell<dyn FnMut(usize, Bytes) -> Vec<Bytes>>>>);

impl Hook {
    pub fn new(hook: impl FnMut(usize, Bytes) -> Vec<Bytes> + 'static) -> Self {
        Self(Some(Rc::new(RefCell::new(hook))))
    }

    /// Passes the messages on the `chosen` channels through the hook.
    pub fn pass(&self, messages: Vec<Addressed>, chosen: impl Fn(usize) -> bool) -> Vec<Addressed> {
        let Some(hook) = &self.0 else {
            return messages;
        };
        let pass = |(channel, message): Addressed| {
            let passed = match chosen(channel) {
                true => hook.borrow_mut()(channel, message),
                false => vec![message],
            };
            passed.into_iter().map(move |message| (channel, message))
        };
        messages.into_iter().flat_map(pass).collect()
    }
}

/// The hook of each client that has one, during the server's frame.
#[derive(Default)]
struct UpdateHooks(EntityHashMap<Hook>);

pub(super) fn set_update_hooks<'a>(
    server: &mut World,
    hooks: impl Iterator<Item = (Entity, &'a Hook)>,
) {
    let hooks = hooks.filter(|(_, hook)| hook.0.is_some());
    server.non_send_mut::<UpdateHooks>().0 =
        hooks.map(|(client, hook)| (client, hook.clone())).collect();
}

/// Whether a hook has yet to see the messages of a server's channel, once the frame is over.
pub(super) fn is_unseen(server: &World, channel: usize) -> bool {
    let seen = |own: &Channels| [ServerChannel::Updates.into(), own.slices];
    (server.get_resource()).is_none_or(|own| !seen(own).contains(&channel))
}

fn pass_updates(hooks: NonSend<UpdateHooks>, mut messages: ResMut<ServerMessages>) {
    if hooks.0.is_empty() {
        return;
    }
    for (client, channel, message) in Vec::from_iter(messages.drain_sent()) {
        let hook = hooks.0.get(&client).cloned().unwrap_or_default();
        let is_update = |channel| channel == usize::from(ServerChannel::Updates);
        for (channel, message) in hook.pass(vec![(channel, message)], is_update) {
            messages.send(client, channel, message);
        }
    }
}

//! The sizes, colours and nodes that the panel's parts share.

use bevy::prelude::*;

/// The panel's width inside its padding, in logical pixels: 45 characters.
pub(crate) const WIDTH: f32 = 272.0;

/// The space below each graph and table.
pub(crate) const GAP: f32 = 7.0;

pub(crate) const BRIGHT: Color = Color::srgb(0.95, 0.96, 1.0);

pub(crate) const DIM: Color = Color::srgb(0.62, 0.68, 0.8);

pub(crate) fn row(gap: f32) -> Node {
    Node {
        column_gap: px(gap),
        ..default()
    }
}

pub(crate) fn text(words: &str, colour: Color) -> (Text, TextFont, TextColor, TextLayout) {
    (
        Text::new(words),
        TextFont::from_font_size(10.0),
        TextColor(colour),
        TextLayout::no_wrap(),
    )
}

pub(crate) fn shown(wanted: bool) -> Display {
    if wanted { Display::Flex } else { Display::None }
}

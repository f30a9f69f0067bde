//! Characters: how they walk, and how other peers see them.

mod platforms;
mod proxies;
mod walking;

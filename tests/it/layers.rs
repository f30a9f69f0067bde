//! The source keeps to the layers of `docs/architecture.md`.

use std::{collections::BTreeMap, fs, path::Path};

use syn::{UseTree, visit::Visit};

/// Lowest first. A module may import its own folder, and those of earlier rows.
const LAYERS: [&[&str]; 17] = [
    &["core"],
    &["wire"],
    &["physics"],
    &["actor"],
    &["simulation"],
    &["smoothing"],
    &["authority"],
    &["server", "client"],
    &["recording"],
    &["session"],
    &["diagnostics", "transport"],
    &["scenes"],
    &["testing"],
    &["debug"],
    &["gameplay"],
    &[
        "app_ext",
        "plugins",
        "fuzz",
        "delivery_tests",
        "slice_tests",
    ],
    &["limit_tests"],
];

/// What Rapier's prelude offers of its sets, pipelines and queries, beside names with `Rapier` in them.
const INTERNALS: [&str; 3] = ["rapier", "parry", "KinematicCharacterController"];
/// Public signatures have this type. Only `physics` makes one.
const IN_PUBLIC_SIGNATURES: &str = "RapierQueryPipeline";

/// These never run in a browser: `testing` times frames, and `session` dates netcode's tokens, over UDP.
const WITH_A_CLOCK: [&str; 2] = ["testing", "session"];

type Name = Vec<String>;

/// Every path in a file, with `self` and `super` resolved, and whether it reads a `raw` field.
#[derive(Default)]
struct Mentions {
    module: Name,
    paths: Vec<Name>,
    reads_raw: bool,
}

impl Mentions {
    fn note(&mut self, path: Name) {
        let ups = path.iter().take_while(|part| *part == "super").count();
        let relative = ups.max(usize::from(path[0] == "self"));
        self.paths.push(match relative {
            0 => path,
            _ => [&self.module[..self.module.len() - ups], &path[relative..]].concat(),
        });
    }

    fn note_tree(&mut self, tree: &UseTree, before: &[String]) {
        let with = |last: &syn::Ident| [before, &[last.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_tree(&path.tree, &with(&path.ident)),
            UseTree::Name(name) => self.note(with(&name.ident)),
            UseTree::Rename(rename) => self.note(with(&rename.ident)),
            UseTree::Glob(_) => self.note(before.to_vec()),
            UseTree::Group(group) => (group.items.iter()).for_each(|t| self.note_tree(t, before)),
        }
    }
}

impl Visit<'_> for Mentions {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.note_tree(&item.tree, &[]);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let parts = path.segments.iter();
        self.note(parts.map(|part| part.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        syn::visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_member(&mut self, member: &syn::Member) {
        self.reads_raw |= matches!(member, syn::Member::Named(name) if name == "raw");
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn module_of(file: &str) -> Name {
    let parts = file.trim_end_matches(".rs").split('/');
    std::iter::once("crate")
        .chain(parts)
        .map(Into::into)
        .collect()
}

fn row_of(file: &str) -> Option<usize> {
    LAYERS
        .iter()
        .position(|row| row.contains(&&*module_of(file)[1]))
}

/// Each breach of the rules among these files, which are named relative to `src/`.
fn breaches(files: &BTreeMap<String, String>) -> Vec<String> {
    let file_of = |path: &[String]| {
        let mut candidates = (2..=path.len()).rev().map(|n| path[1..n].join("/") + ".rs");
        candidates.find(|file| files.contains_key(file))
    };
    let (mut found, mut imports) = (Vec::new(), BTreeMap::<_, Vec<String>>::new());
    for (file, text) in files {
        let module = module_of(file);
        let mut breach = |what: String| found.push(format!("src/{file} {what}"));
        let mut mentions = Mentions {
            module: module.clone(),
            ..Mentions::default()
        };
        mentions.visit_file(&syn::parse_file(text).unwrap());
        if row_of(file).is_none() {
            breach("is in no layer".into());
        }
        if mentions.reads_raw && module[1] != "physics" {
            breach("uses Rapier's internals: a `raw` field".into());
        }
        for path in mentions.paths {
            let shown = path.join("::");
            let is_internal = |part: &String| {
                INTERNALS.contains(&&**part)
                    || part.contains("Rapier") && part != IN_PUBLIC_SIGNATURES
            };
            if module[1] != "physics" && path.iter().any(is_internal) {
                breach(format!("uses Rapier's internals: `{shown}`"));
            }
            if module[1] == "wire"
                && path[0].starts_with("bevy")
                && !shown.starts_with("bevy::math")
            {
                breach(format!("uses more of Bevy than its maths: `{shown}`"));
            }
            if !WITH_A_CLOCK.contains(&&*module[1])
                && (shown.starts_with("std::time::Instant") || shown.contains("SystemTime"))
            {
                breach(format!("reads a clock that a browser lacks: `{shown}`"));
            }
            let child = file_of(&[&module[..], &path[..1]].concat())
                .filter(|child| child != file && path.len() > 1);
            let target = if path[0] == "crate" {
                file_of(&path)
            } else {
                child
            };
            match target {
                None if path[0] == "crate" => breach(format!("imports a re-export: `{shown}`")),
                Some(target) if target != *file => {
                    if module_of(&target)[1] != module[1] && row_of(&target) >= row_of(file) {
                        breach(format!("imports against the layers: `{shown}`"));
                    }
                    imports.entry(file).or_default().push(target);
                }
                _ => {}
            }
        }
    }
    for &start in imports.keys() {
        let (mut reached, mut next) = (vec![start], 0);
        while let Some(&file) = reached.get(next) {
            for target in imports.get(file).into_iter().flatten() {
                if target == start {
                    found.push(format!(
                        "src/{start} is in a cycle of imports, through src/{file}"
                    ));
                } else if !reached.contains(&target) {
                    reached.push(target);
                }
            }
            next += 1;
        }
    }
    found.dedup();
    found
}

pub fn read_sources(root: &Path, folder: &Path, files: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            read_sources(root, &path, files);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path
                .strip_prefix(root)
                .unwrap()
                .to_string_lossy()
                .replace('\\', "/");
            files.insert(name, fs::read_to_string(path).unwrap());
        }
    }
}

#[test]
fn imports_run_one_way_and_only_physics_reaches_into_rapier() {
    let (root, mut files) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        BTreeMap::new(),
    );
    read_sources(&root, &root, &mut files);
    // It only gathers the public names.
    files.remove("lib.rs").unwrap();
    let found = breaches(&files);
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_kind_of_breach_is_found_and_names_its_file() {
    for (file, text, expected) in [
        (
            "core/a.rs",
            "use crate::{client::b::B};",
            "against the layers",
        ),
        (
            "core/a.rs",
            "fn f() { super::super::client::b::g() }",
            "against the layers",
        ),
        ("server/a.rs", "use crate::client::b;", "against the layers"),
        ("client/a.rs", "use crate::NetActor;", "a re-export"),
        ("client/a.rs", "use super::b::B;", "cycle"),
        (
            "actor/a.rs",
            "use bevy_rapier3d::rapier::prelude::*;",
            "internals",
        ),
        (
            "actor/a.rs",
            "fn f(context: ReadRapierContext) {}",
            "internals",
        ),
        (
            "actor/a.rs",
            "fn f(c: Collider) { c.raw.volume(); }",
            "internals",
        ),
        ("wire/a.rs", "use bevy::prelude::*;", "maths"),
        (
            "client/a.rs",
            "use std::time::{Duration, Instant};",
            "browser",
        ),
        ("extras.rs", "", "no layer"),
    ] {
        let files = [
            ("client/a.rs", ""),
            ("client/b.rs", "use super::a::A;"),
            (file, text),
        ];
        let found = breaches(&files.map(|(file, text)| (file.into(), text.into())).into());
        let names_it = |breach: &String| {
            breach.starts_with(&format!("src/{file}")) && breach.contains(expected)
        };
        assert!(found.iter().any(names_it), "{text}: {found:?}");
    }
}

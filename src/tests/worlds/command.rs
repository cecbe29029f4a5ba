//! Draws a command line that fits a world, and says what it asks for.

use fastrand::Rng;

use super::fields::*;
use super::generator::{is_content, is_made_by_people, pick};
use super::installation::{InstalledOperator, OPERATOR};
use super::percent;
use super::world::World;
use crate::change::PropagationPolicy;
use crate::tests::builder::*;

pub enum Targets {
    Named(Vec<Manifest>),
    /// By [`SELECTED`], in this namespace or in all.
    Labelled(Option<String>),
    Release,
    /// What holds something outside the cluster, in all namespaces.
    Cloud,
    Operator(InstalledOperator),
    /// All that is stuck.
    Everything,
}

pub struct Command {
    pub line: String,
    pub is_teardown: bool,
    pub targets: Targets,
    pub force: bool,
    pub all_finalizers: bool,
    pub cascade: PropagationPolicy,
    /// Whether it has `--older-than 1d`.
    pub is_by_age: bool,
    except: Option<Manifest>,
}

impl Command {
    pub fn draw(world: &mut World, rng: &mut Rng) -> Self {
        let is_deleted = |object: &Manifest| object.is_terminating() && is_made_by_people(object);
        let is_teardown = !world.objects().any(is_deleted) || percent(rng, 40);
        let targets = match rng.u8(..10) {
            _ if !is_teardown && percent(rng, 30) => Targets::Everything,
            _ if !is_teardown => named(world, rng, is_deleted),
            _ if percent(rng, 12) => Targets::Cloud,
            0..7 if world.helm_record().is_some() => Targets::Release,
            0..2 => Targets::Labelled(rng.bool().then(|| SHOP.to_owned())),
            2..5 => named(world, rng, |it| {
                is_made_by_people(it) && it.kind() == "Namespace"
            }),

            5 if world.of_kind("Application").count() > 0 => {
                named(world, rng, |it| it.kind() == "Application")
            }
            _ => named(world, rng, is_made_by_people),
        };
        let operator = InstalledOperator::find(world, percent(rng, 65));
        let operator =
            operator.filter(|it| is_teardown && percent(rng, if it.is_helms { 60 } else { 20 }));
        let targets = operator.map_or(targets, Targets::Operator);
        let is_by_age =
            !matches!(targets, Targets::Release | Targets::Operator(_)) && percent(rng, 20);
        if is_by_age {
            make_some_young(world, rng);
        }
        let (mut words, home) = match &targets {
            Targets::Named(objects) => {
                let home = objects
                    .iter()
                    .map(Manifest::home)
                    .find(|home| !home.is_empty());
                (
                    objects.iter().map(Manifest::handle).collect(),
                    Some(home.unwrap_or(SHOP)),
                )
            }
            Targets::Labelled(home) => (
                vec![format!("-l {}={}", SELECTED.0, SELECTED.1)],
                home.as_deref(),
            ),
            Targets::Release => (vec![format!("--release {RELEASE}")], Some(SHOP)),
            Targets::Cloud => (vec!["--cloud-resources --context world".to_owned()], None),
            Targets::Operator(_) => (vec![format!("--operator {OPERATOR}")], None),
            Targets::Everything => (Vec::new(), None),
        };
        let force = percent(rng, if is_teardown { 40 } else { 80 });
        let all_finalizers = force && !matches!(targets, Targets::Everything) && percent(rng, 35);
        let cascade = match rng.u8(..10) {
            0 | 1 if is_teardown => PropagationPolicy::Foreground,
            2 if is_teardown => PropagationPolicy::Orphan,
            _ => PropagationPolicy::Background,
        };
        let except = pick(world, rng, |it| is_content(it) && home == Some(it.home()))
            .filter(|_| percent(rng, 12));

        words.push(home.map_or("-A".to_owned(), |home| format!("-n {home}")));
        words.extend(
            except
                .iter()
                .map(|object| format!("--except {}", object.handle())),
        );
        words.extend(
            (cascade != PropagationPolicy::Background).then(|| format!("--cascade={cascade}")),
        );
        let flags = [
            (is_teardown, "--teardown"),
            (!is_teardown, "--fix"),
            (is_by_age, "--older-than 1d"),
            (
                matches!(&targets, Targets::Operator(it) if it.with_crds),
                "--crds",
            ),
            (force, "--force"),
            (all_finalizers, "--all-finalizers"),
            (percent(rng, 25), "--yes"),
        ];
        words.extend(
            flags
                .iter()
                .filter(|(is_given, _)| *is_given)
                .map(|(_, flag)| flag.to_string()),
        );
        let line = words.join(" ");
        world.tell(format!("$ kubectl why-stuck {line}"));
        Self {
            line,
            is_teardown,
            targets,
            force,
            all_finalizers,
            cascade,
            is_by_age,
            except,
        }
    }

    /// Whether Helm uninstalls [`RELEASE`], as a step or afterwards.
    pub fn uninstalls_release(&self) -> bool {
        matches!(
            self.targets,
            Targets::Release | Targets::Operator(InstalledOperator { is_helms: true, .. })
        )
    }

    pub fn takes_crds(&self) -> bool {
        matches!(&self.targets, Targets::Operator(it) if it.with_crds)
    }

    pub fn is_too_young(&self, object: &Manifest) -> bool {
        let created = object.text("/metadata/creationTimestamp");
        self.is_by_age && (created.is_empty() || created > ago(DAY).as_str())
    }

    pub fn selects(&self, world: &World, object: &Manifest) -> bool {
        self.fits(world, object) && !self.is_too_young(object)
    }

    /// Whether it would be a target at any age.
    pub fn fits(&self, world: &World, object: &Manifest) -> bool {
        match &self.targets {
            Targets::Named(named) => named.iter().any(|it| it.uid() == object.uid()),
            Targets::Labelled(home) => {
                object.label(SELECTED.0) == Some(SELECTED.1)
                    && home.as_ref().is_none_or(|home| home == object.home())
            }
            Targets::Release => world
                .helm_record()
                .is_some_and(|record| record.uninstalls(object)),
            Targets::Cloud => world.frees_a_cloud_resource(object),
            Targets::Operator(operator) => operator.has(world, object),
            Targets::Everything => object.is_terminating(),
        }
    }

    pub fn spares(&self, object: &Manifest) -> bool {
        let is_it =
            |named: &Manifest| named.handle() == object.handle() && named.home() == object.home();
        object.label(PROTECT).is_some() || self.except.iter().any(is_it)
    }
}

/// Some are an hour old, and of some the age is not known. A Deployment is never younger than its
/// Pods.
fn make_some_young(world: &mut World, rng: &mut Rng) {
    let content = world
        .objects()
        .filter(|it| is_content(it) && it.kind() != "Deployment");
    for object in content.cloned().collect::<Vec<_>>() {
        let created = match rng.u8(..10) {
            0..4 => json!(ago(HOUR)),
            4 => Value::Null,
            _ => continue,
        };
        world.tell(format!("{} was created at {created}", object.uid()));
        world.add(object.set("/metadata/creationTimestamp", created));
    }
}

/// Up to three objects. A command line has only one `-n`, so they are in one namespace or in none.
fn named(world: &World, rng: &mut Rng, fits: impl Fn(&Manifest) -> bool) -> Targets {
    let mut named: Vec<Manifest> = Vec::new();
    for _ in 0..rng.usize(1..4) {
        let goes_with = |a: &Manifest, b: &Manifest| {
            a.uid() != b.uid()
                && (a.home() == b.home() || a.home().is_empty() || b.home().is_empty())
        };
        named.extend(pick(world, rng, |it| {
            fits(it) && named.iter().all(|other| goes_with(it, other))
        }));
    }
    if named.is_empty() {
        Targets::Labelled(None)
    } else {
        Targets::Named(named)
    }
}

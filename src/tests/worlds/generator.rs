//! Draws a small world: namespaces, operators, what people keep there, and the deletions that were
//! asked for earlier.

use fastrand::Rng;

use super::controller::{Controller, Runs};
use super::fields::*;
use super::percent;
use super::world::World;
use crate::change::PropagationPolicy;
use crate::tests::builder::*;

pub const NAMESPACES: [&str; 4] = [SHOP, "billing", "staging", "tools"];
/// Each operator's vendor, and the kind that it serves.
const VENDORS: [(&str, &str); 2] = [("acme", "Widget"), ("bolt", "Gadget")];
const ARGO: &str = "resources-finalizer.argocd.argoproj.io";

pub fn draw(rng: &mut Rng) -> World {
    let mut world = World::default();
    let homes = &NAMESPACES[..rng.usize(1..=NAMESPACES.len())];
    world.add(
        homes
            .iter()
            .map(|name| namespace(name))
            .chain(node("worker")),
    );
    for vendor in &VENDORS[..rng.usize(1..=VENDORS.len())] {
        install_operator(&mut world, *vendor, homes, rng);
    }
    for _ in 0..rng.usize(3..10) {
        let home = rng.choice(homes).unwrap();
        let objects = something_new(&mut world, home, rng);
        world.pod_templates.extend(
            objects
                .iter()
                .filter(|it| it.kind() == "Pod" && it.is_controlled())
                .cloned(),
        );
        world.add(objects);
    }
    for (chance, add) in [
        (25, add_argo_cd as fn(&mut World, &mut Rng)),
        (40, add_releases),
        (25, add_git_ops),
    ] {
        if percent(rng, chance) {
            add(&mut world, rng);
        }
    }
    select_some(&mut world, rng);
    if let Some(object) = pick(&world, rng, is_made_by_people).filter(|_| percent(rng, 20)) {
        world.add(object.labelled(PROTECT, "true"));
    }
    if percent(rng, 45) {
        delete_some_earlier(&mut world, rng);
    }
    world.wait(-world.clock);
    let controllers = world
        .controllers
        .iter()
        .map(|controller| format!("{controller:?}"));
    world.story = controllers
        .chain(world.objects().map(Manifest::describe))
        .collect();
    world
}

pub fn pick(world: &World, rng: &mut Rng, fits: impl Fn(&Manifest) -> bool) -> Option<Manifest> {
    rng.choice(
        world
            .objects()
            .filter(|object| fits(object))
            .collect::<Vec<_>>(),
    )
    .cloned()
}

/// Whether somebody would name it, label it or put it in a chart. Argo CD's own parts are left
/// alone.
pub fn is_made_by_people(object: &Manifest) -> bool {
    !matches!(object.kind(), "Node" | "Lease" | "AppProject" | VOLUME)
        && !object.is_controlled()
        && object.label("owner").is_none()
        && !object.name().starts_with("argocd")
        && !object.name().ends_with("argoproj.io")
        && object.name() != "kube-system"
}

/// Whether it is none of an operator's parts, and no namespace or CRD.
pub fn is_content(object: &Manifest) -> bool {
    is_made_by_people(object)
        && !object.name().ends_with("-operator")
        && !matches!(object.kind(), "Namespace" | CRD | "Application")
}

/// The builder's objects are Acme's, with Widgets.
fn rebranded(object: Manifest, (vendor, kind): (&str, &str)) -> Manifest {
    let text = object
        .0
        .to_string()
        .replace("acme", vendor)
        .replace("Widget", kind);
    Manifest(serde_json::from_str(&text.replace("widget", &kind.to_lowercase())).unwrap())
}

fn install_operator(world: &mut World, vendor: (&str, &str), homes: &[&str], rng: &mut Rng) {
    world.add(rebranded(crd("Widget"), vendor));
    let (name, finalizer) = (
        format!("{}-operator", vendor.0),
        CLEANUP.replace("acme", vendor.0),
    );
    let mut controller = controller(&name, &finalizer);
    if percent(rng, 20) {
        controller.busy_until = rng.i64(1..20) * MINUTE;
    }
    match rng.u8(..10) {
        // It has been uninstalled, and its finalizers are left.
        0 => return,
        1 => controller.runs = Runs::Hosted,
        2 => {
            controller.runs = Runs::Outside;
            let lease = lease(&format!("{name}.{}.example", vendor.0), "", 0).within("kube-system");
            world.add([namespace("kube-system"), lease]);
        }
        _ => {
            let mut operator = operator().within(rng.choice(homes).unwrap());
            if percent(rng, 20) {
                let watched = rng.choice(homes).unwrap();
                (operator, controller.confined_to) =
                    (operator.for_namespace(watched), Some(watched.to_string()));
            }
            let parts = operator
                .into_iter()
                .map(|part| rebranded(part, vendor))
                .collect();
            deploy(world, &mut controller, parts, rng);
        }
    }
    world.controllers.push(controller);
}

fn controller(name: &str, finalizer: &str) -> Controller {
    Controller {
        name: name.to_owned(),
        finalizer: finalizer.to_owned(),
        runs: Runs::Inside,
        confined_to: None,
        rights: Vec::new(),
        is_down: false,
        busy_until: i64::MIN,
        is_immortal: false,
    }
}

fn deploy(world: &mut World, controller: &mut Controller, parts: Vec<Manifest>, rng: &mut Rng) {
    controller.is_down = percent(rng, 25);
    let is_scaled_to_zero = controller.is_down && rng.bool();
    for part in parts {
        match part.kind() {
            "Pod" => world.pod_templates.push(part.clone()),
            "Deployment" | "ReplicaSet" | "Lease" => {}
            _ => controller.rights.push(part.uid().to_owned()),
        }
        match part.kind() {
            "Pod" if is_scaled_to_zero => {}
            "Deployment" if is_scaled_to_zero => world.add(part.set("/spec/replicas", 0)),
            "Lease" => world.add(part.set("/spec/renewTime", ago(DAY))),
            _ => world.add(part),
        }
    }
}

/// An object for this namespace, which may hang on those that are there, and then all that comes
/// with it.
pub fn something_new(world: &mut World, home: &str, rng: &mut Rng) -> Vec<Manifest> {
    let mounting = |pod: Manifest, world: &World, rng: &mut Rng| {
        let claim = pick(world, rng, |it| {
            it.kind() == CLAIM && it.home() == home && !it.is_terminating()
        });
        claim
            .iter()
            .fold(pod.within(home), |pod, claim| pod.mounting(claim.name()))
    };
    let mut objects = match rng.u8(..14) {
        0..4 => {
            let installed = world.of_kind(CRD).filter(|it| is_made_by_people(it));
            let vendor = VENDORS[rng.usize(..installed.count().max(1))];
            let held = widget(&world.fresh_name("held"))
                .within(home)
                .written_by("acme-operator", DAY);
            vec![rebranded(held, vendor)]
        }
        4..8 => {
            let claim = claim(&world.fresh_name("data")).within(home);
            let volume = volume(&claim, if percent(rng, 65) { "Delete" } else { "Retain" });
            let user = pod(&world.fresh_name("user"))
                .within(home)
                .mounting(claim.name());
            [claim, volume]
                .into_iter()
                .chain(percent(rng, 35).then_some(user))
                .collect()
        }
        8 => vec![mounting(pod(&world.fresh_name("debug")), world, rng)],
        9 | 10 => {
            let name = world.fresh_name("web");
            let deployment = object("apps/v1", "Deployment", &name).within(home);
            let set = object("apps/v1", "ReplicaSet", &format!("{name}-1"))
                .within(home)
                .controlled_by(&deployment);
            let pod = mounting(pod(&format!("{name}-1-a")), world, rng).controlled_by(&set);
            vec![deployment, set, pod]
        }
        11 => vec![cluster_role(&world.fresh_name("role"))],
        _ => vec![config_map(&world.fresh_name("settings")).within(home)],
    };
    for chance in [45, 20] {
        if let Some(owner) = owner_for(&objects[0], world, rng).filter(|_| percent(rng, chance)) {
            objects[0] = objects[0].clone().owned_by(&owner);
        }
    }
    let maker = pick(world, rng, |it| matches!(it.kind(), "Widget" | "Gadget"));
    if let Some(maker) = maker.filter(|_| percent(rng, 20)) {
        objects[0] = objects[0].clone().labelled(MADE_FOR, maker.uid());
    }
    objects
}

/// An owner is in its dependent's namespace, or in none.
pub fn owner_for(dependent: &Manifest, world: &World, rng: &mut Rng) -> Option<Manifest> {
    pick(world, rng, |owner| {
        is_content(owner)
            && !matches!(owner.kind(), "Pod" | CLAIM)
            && [dependent.home(), ""].contains(&owner.home())
            && owner.uid() != dependent.uid()
            && !dependent.is_owned_by(owner)
    })
}

fn add_argo_cd(world: &mut World, rng: &mut Rng) {
    let mut controller = controller("argocd-application-controller", ARGO);
    let rules = json!([{"apiGroups": ["argoproj.io"], "resources": ["*"], "verbs": ["*"]}]);
    let parts = operator()
        .named(&controller.name)
        .within("argocd")
        .into_iter()
        .filter(|it| it.kind() != "Lease");
    let parts = parts.map(|part| {
        if part.kind() == "ClusterRole" {
            part.set("/rules", rules.clone())
        } else {
            part
        }
    });
    deploy(world, &mut controller, parts.collect(), rng);
    world.controllers.push(controller);
    // Without its CRD, the type would cease to be served once the Application is gone.
    let name = "applications.argoproj.io";
    let applications = object("apiextensions.k8s.io/v1", CRD, name)
        .cluster_scoped()
        .set("/spec", crd("Application").0["spec"].clone())
        .set("/spec/group", json!("argoproj.io"))
        .set("/spec/versions/0/name", json!("v1alpha1"))
        .set("/status/storedVersions", json!(["v1alpha1"]));
    world.add([
        applications,
        namespace("argocd"),
        object("argoproj.io/v1alpha1", "AppProject", "default").within("argocd"),
    ]);

    let deployable = world
        .objects()
        .filter(|it| is_made_by_people(it) && it.kind() != "Namespace");
    let deployed = deployable.filter(|it| percent(rng, if is_content(it) { 40 } else { 8 }));
    let resources: Value = deployed.map(Manifest::entry).collect();
    let application = object("argoproj.io/v1alpha1", "Application", "site").held_by(ARGO);
    world.add(
        application
            .set("/status/resources", resources)
            .set("/spec/syncPolicy/automated", json!({})),
    );
}

/// The release [`RELEASE`] in [`SHOP`], and some objects of another one.
fn add_releases(world: &mut World, rng: &mut Rng) {
    let (ships_operator, ships_crds) = (rng.bool(), percent(rng, 40));
    let mut manifest = Vec::new();
    for object in world
        .objects()
        .filter(|it| is_made_by_people(it))
        .cloned()
        .collect::<Vec<_>>()
    {
        let is_member = match object.kind() {
            CRD => ships_crds,
            "Namespace" => object.name() != SHOP && percent(rng, 10),
            _ if object.name() == "acme-operator" => ships_operator,
            _ => {
                !object.name().ends_with("-operator")
                    && percent(rng, if object.home() == SHOP { 60 } else { 20 })
            }
        };
        let may_differ = is_content(&object);
        if is_member {
            let is_kept = may_differ && percent(rng, 15);
            let object = if is_kept {
                object.annotated(RESOURCE_POLICY, "keep")
            } else {
                object
            };
            manifest.push(object.entry());
            world.add(object.of_release(if may_differ && percent(rng, 4) {
                "other"
            } else {
                RELEASE
            }));
        } else if may_differ && percent(rng, 20) {
            world.add(object.of_release("other"));
        }
    }
    let hook = json!({"object": object("batch/v1", "Job", "backup").entry(), "events": ["pre-delete"], "replaces": true});
    let hooks: Value = percent(rng, 20).then_some(hook).into_iter().collect();
    let record = secret("record")
        .labelled("owner", "helm")
        .labelled("name", RELEASE)
        .labelled("version", "1");
    world.add(record.set(
        "/record",
        json!({"status": "deployed", "manifest": manifest, "hooks": hooks}),
    ));
}

fn add_git_ops(world: &mut World, rng: &mut Rng) {
    let synced = world
        .objects()
        .filter(|it| matches!(it.kind(), "ConfigMap" | "Widget") && it.owners().count() == 0);
    world.in_git = synced.filter(|_| rng.bool()).cloned().collect();
}

/// A Deployment hands its labels down to its ReplicaSet and its Pods.
fn select_some(world: &mut World, rng: &mut Rng) {
    let select = |object: &Manifest| object.clone().labelled(SELECTED.0, SELECTED.1);
    let chosen: Vec<Manifest> = world
        .objects()
        .filter(|it| is_made_by_people(it) && percent(rng, 30))
        .map(select)
        .collect();
    world.add(chosen);
    for kind in ["ReplicaSet", "Pod"] {
        let inherits = |it: &&Manifest| {
            it.is_controlled()
                && it
                    .owners()
                    .flat_map(|uid| world.get(uid))
                    .any(|it| it.label(SELECTED.0).is_some())
        };
        let heirs: Vec<Manifest> = world.of_kind(kind).filter(inherits).map(select).collect();
        world.add(heirs);
    }
}

/// Most of these deletions are hours old and have come as far as they can. Some have only just been
/// asked for.
fn delete_some_earlier(world: &mut World, rng: &mut Rng) {
    let is_old = percent(rng, 85);
    world.clock = if is_old { -3 * HOUR } else { -5 };
    for _ in 0..rng.usize(1..4) {
        let is_held = |it: &Manifest| is_made_by_people(it) && it.finalizers().next().is_some();
        let is_unserved = |it: &Manifest| {
            !world
                .controllers
                .iter()
                .any(|by| by.serves(it) && by.works(world))
        };
        let hangs = |it: &Manifest| match it.kind() {
            "Namespace" => false,
            CLAIM => world.objects().any(|pod| pod.mounts(it)),
            _ => is_held(it) && is_unserved(it),
        };
        let hanging = pick(world, rng, hangs).filter(|_| percent(rng, 75));
        let Some(object) = hanging.or_else(|| pick(world, rng, is_held)) else {
            continue;
        };
        let policy = if percent(rng, 20) {
            PropagationPolicy::Foreground
        } else {
            PropagationPolicy::Background
        };
        world.delete(object.uid(), policy, "somebody");
    }
    if is_old {
        world.come_to_rest(rng);
    }
}

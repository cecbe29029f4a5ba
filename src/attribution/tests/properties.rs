//! Builds random clusters in which the controller exists, and takes the evidence away piece by
//! piece. The answer may become "unknown", but never "missing".

use super::*;
use crate::api::Type;
use crate::attribution::FinalizerClues;
use crate::catalogue;
use crate::snapshot::Failure;

const CLUSTERS: u64 = 300;

/// A held type, its finalizer, the rule that its controller needs, and the name that the
/// controller's makers give it.
const PROJECTS: &[((&str, &str), &str, &str, &str)] = &[
    (
        DATABASE,
        CLEANUP,
        "db.acme.example databases,databases/status",
        "acme-operator",
    ),
    (
        DATABASE,
        "backup.bolt.example/last-copy",
        "db.acme.example databases",
        "bolt-backup",
    ),
    (
        DATABASE,
        "kopf.zalando.org/KopfFinalizerMarker",
        "db.acme.example databases",
        "acme-operator",
    ),
    (CONFIG_MAP, "acme.example/keep", " configmaps", "acme-sync"),
    (
        CONFIG_MAP,
        "example.com/mirror",
        " configmaps",
        "mirror-controller",
    ),
    (
        CONFIG_MAP,
        "kopf.zalando.org/KopfFinalizerMarker",
        " configmaps",
        "acme-operator",
    ),
    (
        ("keda.sh/v1alpha1", "ScaledObject"),
        "finalizer.keda.sh",
        "keda.sh *",
        "keda-operator",
    ),
    (
        ("v1", "Service"),
        "service.k8s.aws/resources",
        " services",
        "aws-load-balancer-controller",
    ),
];

const READS: &[Type] = &[
    Type::CLUSTER_ROLE,
    Type::CLUSTER_ROLE_BINDING,
    Type::ROLE_BINDING,
    Type::LEASE,
    Type::DEPLOYMENT,
    Type::CRON_JOB,
    Type::POD,
    Type::SERVICE_ACCOUNT,
    Type::EVENT,
];

/// Which evidence is taken away from a cluster.
#[derive(Clone, Copy, Debug, Default)]
struct Removed {
    managed_fields: bool,
    leases: bool,
    events: bool,
    catalogue: bool,
    right_to_read: Option<Type>,
}

/// The held object, then a controller that may update it, with its Lease, its Event and some other
/// workloads.
fn random_cluster(random: &mut fastrand::Rng) -> Vec<Value> {
    let (kind, finalizer, rule, usual_name) = *random.choice(PROJECTS).unwrap();
    let form = random
        .choice([
            "Deployment",
            "Deployment",
            "CronJob",
            "Pod",
            "ServiceAccount",
        ])
        .unwrap();
    let name = random.choice([usual_name, "keeper-controller"]).unwrap();
    let program = random.choice([name, "manager"]).unwrap();
    // An account with blanket rights, or one that is bound in one namespace, is also what people
    // and pipelines have.
    let runs_here = form != "ServiceAccount";
    let rule = if runs_here && random.bool() {
        "* *"
    } else {
        rule
    };
    let bound_in = (runs_here && random.bool()).then_some("shop");
    let controller = operator(name, random.bool().then_some(program), &[rule]);

    let mut objects = vec![held(kind, finalizer, program)];
    objects[0]["metadata"]["deletionTimestamp"] = NOW.into();
    objects.extend(running_as(
        form,
        moved(
            controller,
            random.choice(["tools", "shop"]).unwrap(),
            bound_in,
        ),
    ));
    let domain = finalizer.split('/').next().unwrap();
    objects.push(fresh_lease(
        objects[1].text("/metadata/namespace"),
        &format!("1a2b.{domain}"),
        &format!("{name}_0"),
    ));
    objects.push(json!({"apiVersion": "v1", "kind": "Event",
        "metadata": {"name": "e", "namespace": "shop"},
        "involvedObject": {"kind": kind.1, "name": "held", "uid": "held"},
        "source": {"component": program}, "lastTimestamp": NOW}));
    let other_workloads = [
        operator("gitops", Some("/gitops"), &["* *"]),
        operator(
            "blog",
            Some("/manager"),
            &["blog.cask.example *", " configmaps"],
        ),
        moved(
            operator("acme-copy", None, &["db.acme.example *"]),
            "cafe",
            Some("cafe"),
        ),
    ];
    objects.extend(
        other_workloads
            .into_iter()
            .filter(|_| random.bool())
            .flatten(),
    );
    objects
}

fn is_called_missing(objects: &[Value], removed: Removed) -> bool {
    let mut objects = objects.to_vec();
    if removed.managed_fields {
        objects[0]["metadata"]["managedFields"].take();
    }
    objects.retain(|object| {
        !((removed.leases && object["kind"] == "Lease")
            || (removed.events && object["kind"] == "Event"))
    });
    let mut snapshot = cluster(&objects);
    if let Some(kind) = removed.right_to_read {
        let all = Query::new(snapshot.discovery.find(kind).unwrap(), None, Filter::All);
        let refusal = Failure {
            status: Some(403),
            message: r#"User "tenant" cannot list it"#.to_owned(),
        };
        snapshot.record(Read::Objects(all, Depth::Full), Answer::Failed(refusal));
    }
    let held = snapshot.object("held").unwrap();
    let entry = catalogue::find(&held.finalizers[0], &held.resource).filter(|_| !removed.catalogue);
    let clues = FinalizerClues::new(held, &held.finalizers[0], entry);
    let attribution = Attributions::new(crate::api::Span(120)).of_clues(
        &View::new(&snapshot, Depth::Cached),
        held,
        clues,
        None,
    );
    matches!(attribution.controller, Controller::Missing)
}

#[test]
fn less_evidence_never_makes_a_living_controller_missing() {
    for seed in 0..CLUSTERS {
        let mut random = fastrand::Rng::with_seed(seed);
        let objects = random_cluster(&mut random);
        let mut removed = Removed::default();
        let mut steps = [0, 1, 2, 3, 4];
        random.shuffle(&mut steps);
        assert!(
            !is_called_missing(&objects, removed),
            "seed {seed}: {}",
            json!(objects)
        );
        for step in steps {
            match step {
                0 => removed.managed_fields = true,
                1 => removed.leases = true,
                2 => removed.events = true,
                3 => removed.catalogue = true,
                _ => removed.right_to_read = random.choice(READS).copied(),
            }
            assert!(
                !is_called_missing(&objects, removed),
                "seed {seed}, without {removed:?}: {}",
                json!(objects)
            );
        }
    }
}

#[test]
fn with_no_controller_and_no_other_workload_the_same_objects_are_missing_one() {
    for (kind, finalizer, ..) in PROJECTS {
        let removed = Removed {
            catalogue: true,
            ..Removed::default()
        };
        assert!(
            is_called_missing(&[held(*kind, finalizer, "manager")], removed),
            "{finalizer}"
        );
    }
}

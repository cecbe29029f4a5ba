//! Crossplane.

use super::*;

fn crossplane() -> Vec<Manifest> {
    controller(
        "crossplane",
        &["apiextensions.crossplane.io", "platform.example.org"],
    )
}

#[test]
fn a_composite_and_its_usage_are_a_ring_that_is_broken_safely() {
    let composite = object("platform.example.org/v1", "XApp", "x").cluster_scoped();
    let claim = object("platform.example.org/v1", "App", "a")
        .held_by("finalizer.apiextensions.crossplane.io");
    let claim = claim.set(
        "/spec",
        json!({"compositeDeletePolicy": "Foreground", "resourceRef": reference(&composite)}),
    );
    let by = json!({"apiVersion": "platform.example.org/v1", "kind": "XApp", "resourceRef": {"name": "x"}});
    let usage = object("apiextensions.crossplane.io/v1", "Usage", "u")
        .cluster_scoped()
        .owned_by(&composite);
    let usage = usage
        .held_by("usage.apiextensions.crossplane.io")
        .labelled("crossplane.io/composite", "x")
        .set("/spec/by", by);
    let report = cluster![crossplane(), claim, composite, usage].preflight("app/a");
    assert_eq!(
        (report.causes(), report.levels()),
        (vec!["ownership-cycle XApp/x".to_owned()], vec!["safe"])
    );
}

#[test]
fn a_provider_config_outlives_its_users() {
    let of = |group: &str, kind, name| object(&format!("{group}/v1"), kind, name).cluster_scoped();
    let bucket =
        of("s3.aws.upbound.io", "Bucket", "b").held_by("finalizer.managedresource.crossplane.io");
    let bucket = bucket.set("/spec/providerConfigRef/name", "default");
    let record = of("aws.upbound.io", "ProviderConfigUsage", "u")
        .labelled("crossplane.io/provider-config", "default");
    let config = of("aws.upbound.io", "ProviderConfig", "default").held_by("in-use.crossplane.io");
    let cluster = cluster![
        controller("provider-aws", &["aws.upbound.io", "s3.aws.upbound.io"]),
        record.set("/resourceRef", reference(&bucket)),
        config,
        bucket.clone(),
    ];
    assert_eq!(
        cluster.preflight("providerconfig/default").causes(),
        ["in-use Bucket/b"]
    );
    assert_eq!(
        cluster.preflight("providerconfig/default bucket/b").state(),
        "would-finish"
    );
    let other_providers = of("gcp.upbound.io", "ProviderConfig", "lost");
    let cluster = cluster
        .with(bucket.set("/spec/providerConfigRef/name", "lost"))
        .with(other_providers);
    assert_eq!(
        causes(&cluster.preflight("bucket/b")),
        ["prerequisite-missing Bucket/b"]
    );
}

fn with_provider(bucket: impl Fn(Manifest) -> Manifest) -> Cluster {
    let managed = object("s3.aws.upbound.io/v1", "Bucket", "b")
        .cluster_scoped()
        .held_by("finalizer.managedresource.crossplane.io");
    let other_config = object("aws.upbound.io/v1", "ProviderConfig", "other").cluster_scoped();
    cluster![
        controller("provider-aws", &["s3.aws.upbound.io"]),
        other_config,
        bucket(managed)
    ]
}

#[test]
fn a_listed_delete_wins_over_orphan() {
    let state = |policies: Value| {
        let spec = json!({"deletionPolicy": "Orphan", "managementPolicies": policies, "providerConfigRef": {"name": "lost"}});
        with_provider(|bucket| bucket.set("/spec", spec.clone()))
            .preflight("bucket/b")
            .causes()
            .join(",")
    };
    assert!(state(json!(["Observe", "Delete"])).starts_with("prerequisite-missing"));
    assert!(state(json!([])).starts_with("controller-paused"));
    assert_eq!([state(json!(["*"])), state(json!(["Observe"]))], ["", ""]);
}

#[test]
fn the_way_out_keeps_the_resource_and_is_left_out_once_it_is_in_force() {
    let report = |policies: Value| {
        with_provider(|bucket| {
            bucket
                .set("/spec/managementPolicies", policies.clone())
                .deleted()
        })
        .run("bucket/b")
    };
    let deleting = report(json!(["Observe", "Delete"]));
    assert!(advises(&deleting, "managementPolicies: [Observe]") && !advises(&deleting, "Orphan"));
    assert!(!advises(&report(json!(["Observe"])), "way out"));
}

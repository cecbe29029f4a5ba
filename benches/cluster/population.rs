//! The objects of a busy cluster. They come in apps, and the namespace `big` has a fifth of those.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use base64::prelude::*;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::*;

pub const APP_SIZE: usize = 10;
/// Nothing serves it.
pub const HOLD: &str = "departed.example/hold";
const THREADS: usize = 16;
const LONGEST_CASCADE: Duration = Duration::from_secs(1800);

pub struct Population {
    pub crds: usize,
    pub namespaces: usize,
    /// Roughly the bytes of data in each ConfigMap and Secret.
    pub payload: usize,
}

impl Population {
    /// Adds three stuck things too: `cm/held` and the foreground chain under `cm/root`, both in
    /// `big`, and `ns/doomed`.
    pub fn fill(&self, plane: &ControlPlane, objects: usize) {
        let api = plane.api();
        concurrently(0..self.namespaces, |number| {
            drop(api.create_namespace(&namespace(number)))
        });
        concurrently(0..self.crds, |number| {
            let (group, kind) = custom_type(number);
            let crd = api.create_crd(&group, &kind, true);
            api.patch(
                &crd,
                json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": schema()}]),
            );
        });
        plane.restart_controllers();

        api.delete(
            &create_held(&api, config_map("big", "held")),
            Cascade::Background,
        );
        stage_chain(&api, "big", 4);
        let doomed = api.create_namespace("doomed");
        let (group, kind) = custom_type(0);
        let content = create_held(&api, custom(&group, &kind, "doomed", "stuck"));
        api.delete(&doomed, Cascade::Background);
        api.await_terminating(&content);

        concurrently(0..objects / APP_SIZE, |number| {
            self.app(number, |object| api.create(&object))
        });
    }

    /// A custom resource that owns another and three Pods, beside three ConfigMaps and two Secrets.
    /// `store` returns the object with its UID.
    pub fn app(&self, number: usize, mut store: impl FnMut(Value) -> Value) {
        let rng = &mut Rng::with_seed(number as u64);
        let namespace = &namespace(if number.is_multiple_of(5) {
            0
        } else {
            1 + number / 5 % (self.namespaces - 1)
        });
        let name = |part: &str| format!("app-{number}-{part}");
        let labels = json!({
            "app.kubernetes.io/name": format!("app-{number}"), "app.kubernetes.io/version": format!("2.{}", number % 20),
            "team": namespace,
        });
        let mut store = |object, fields| {
            store(with(
                with(object, fields),
                json!({"metadata": {"labels": labels}}),
            ))
        };
        let mut widget = |part| {
            // As in most clusters, most types have no instance.
            let (group, kind) = custom_type(rng.usize(..self.crds.div_ceil(3)) * 3);
            let spec: Map<_, _> = (0..12)
                .map(|field| (format!("setting{field}"), noise(rng, 24).into()))
                .collect();
            with(
                object(&format!("{group}/v1"), &kind, namespace, &name(part)),
                json!({"spec": spec}),
            )
        };

        let main = store(widget("main"), json!({}));
        let owned = json!({"metadata": {"ownerReferences": [with(reference_to(&main), json!({"controller": true}))]}});
        store(widget("part"), owned.clone());
        for index in 0..3 {
            // In a real cluster, admission gives every Pod but a mirror Pod an account.
            let account = json!({"spec": {"serviceAccountName": "default"}});
            let pod = with(pod(namespace, &name(&format!("pod-{index}"))), account);
            store(
                with(pod, json!({"spec": pod_spec(rng, &name("config-0"))})),
                owned.clone(),
            );
            let mut fields = json!({"data": {"app.conf": noise(rng, self.payload)}});
            if index == 0 {
                // Client-side apply copies an object into its own metadata.
                let applied =
                    json!({"kubectl.kubernetes.io/last-applied-configuration": fields.to_string()});
                fields["metadata"] = json!({"annotations": applied});
            }
            store(
                config_map(namespace, &name(&format!("config-{index}"))),
                fields,
            );
        }
        for index in 0..2 {
            let data = json!({"data": {"key": BASE64_STANDARD.encode(noise(rng, self.payload))}});
            store(
                object("v1", "Secret", namespace, &name(&format!("secret-{index}"))),
                data,
            );
        }
    }
}

pub fn create_held(api: &Api, object: Value) -> Value {
    api.as_manager("departed-operator")
        .create(&with(object, json!({"metadata": {"finalizers": [HOLD]}})))
}

/// Deletes `cm/root` in the foreground, and returns once that waits for the finalizer of the
/// chain's last link.
pub fn stage_chain(api: &Api, namespace: &str, length: usize) {
    let link = |number, owner: &Value| {
        let owned = json!({"metadata": {"ownerReferences": [reference_to(owner)]}});
        with(config_map(namespace, &format!("link-{number}")), owned)
    };
    let root = api.create(&config_map(namespace, "root"));
    let parent = (2..length).fold(root.clone(), |owner, number| {
        api.create(&link(number, &owner))
    });
    let leaf = create_held(api, link(length, &parent));
    api.delete(&root, Cascade::Foreground);
    assert!(
        holds_within(LONGEST_CASCADE, || api.is_terminating(&leaf)),
        "the cascade did not reach the last link"
    );
}

pub fn concurrently(numbers: Range<usize>, work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        for first in 0..THREADS {
            let (share, work) = (numbers.clone().skip(first).step_by(THREADS), &work);
            scope.spawn(move || share.for_each(work));
        }
    });
}

fn namespace(number: usize) -> String {
    if number == 0 {
        "big".into()
    } else {
        format!("team-{number}")
    }
}

/// Group and kind.
fn custom_type(number: usize) -> (String, String) {
    (
        format!("vendor{}.example", number / 5),
        format!("Widget{number}"),
    )
}

fn schema() -> Value {
    let setting = json!({"type": "string", "description": "One of the many things that can be \
        set. ".repeat(5)});
    let settings: Map<_, _> = (0..40)
        .map(|field| (format!("setting{field}"), setting.clone()))
        .collect();
    json!({"type": "object", "properties": {"spec": {"type": "object", "properties": settings}}})
}

fn pod_spec(rng: &mut Rng, config: &str) -> Value {
    let variables: Value = (0..8)
        .map(|index| json!({"name": format!("OPTION_{index}"), "value": noise(rng, 16)}))
        .collect();
    json!({
        "volumes": [{"name": "config", "configMap": {"name": config}}],
        "containers": [{
            "name": "main", "image": "images.example/app:2", "env": variables,
            "ports": [{"name": "web", "containerPort": 8000}],
            "readinessProbe": {"httpGet": {"port": "web", "path": "/healthz"}},
            "resources": {"limits": {"memory": "512Mi"}, "requests": {"cpu": "50m", "memory": "64Mi"}},
            "volumeMounts": [{"name": "config", "mountPath": "/config"}],
        }],
    })
}

fn noise(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.alphanumeric()).collect()
}

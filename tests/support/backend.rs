//! A server that the API server calls: an admission webhook, a converter, or an aggregated API.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Method, Request, Response};
use serde_json::{Value, json};

use super::node::ready_pods;
use super::objects::*;
use super::server::{Server, json_response, not_found};
use super::{Api, Cascade, ControlPlane, Node, eventually_some};

/// What the webhook at `/deny` says.
pub const DENIAL: &str = "a legal hold applies";

type Handler = Arc<dyn Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send + Sync>;

/// A Service, a Deployment, and a server on the Service's IP.
///
/// | path | answer |
/// | --- | --- |
/// | `/allow`, `/deny` | an admission review |
/// | `/convert` | a conversion review, in which only the apiVersion changes |
/// | `/apis/GROUP/VERSION` | discovery of one namespaced type, `Gauge`, of which there are none |
pub struct Backend {
    pub service: Value,
    pub deployment: Value,
    api: Api,
    ca_bundle: String,
    port: u16,
    server: Option<Server>,
    interceptor: Arc<Mutex<Handler>>,
    slice: Value,
    _node: Node,
}

impl Backend {
    /// `namespace` must exist.
    pub fn start(plane: &ControlPlane, namespace: &str, name: &str) -> Self {
        let api = plane.api();
        let node = Node::start(plane, &format!("node-{:08x}", fastrand::u32(..)));
        let deployment = api.create(&workload(
            "Deployment",
            namespace,
            name,
            json!({"nodeName": node.name()}),
        ));
        let ports = |port: u16| json!([{"name": "https", "port": port}]);
        let service = api.create(&with(
            object("v1", "Service", namespace, name),
            json!({"spec": {"selector": {"app.kubernetes.io/name": name}, "ports": ports(443)}}),
        ));

        let ip: IpAddr = text(&service["spec"]["clusterIP"]).parse().unwrap();
        let tls = plane
            .authority
            .server(&format!("{name}.{namespace}.svc"))
            .server_config();
        let interceptor = Arc::new(Mutex::new(Arc::new(|_: &Request<Bytes>| None) as Handler));
        let server = Server::start((ip, 0).into(), Some(tls), {
            let interceptor = interceptor.clone();
            move |request| {
                let intercept = interceptor.lock().unwrap().clone();
                intercept(&request).unwrap_or_else(|| answer(&request))
            }
        });
        let port = server.address.port();
        let service = api.patch(&service, json!({"spec": {"ports": ports(port)}}));

        // The API server wants to see an endpoint, but dials the Service's IP. A loopback IP is not
        // a valid endpoint.
        let pod = eventually_some("the backend runs", || {
            ready_pods(&api, namespace, name).pop()
        });
        let slice = api.create(&with(
            object("discovery.k8s.io/v1", "EndpointSlice", namespace, name),
            json!({
                "metadata": {"labels": {"kubernetes.io/service-name": name}, "ownerReferences": [reference_to(&pod)]},
                "addressType": "FQDN", "ports": ports(port),
                "endpoints": [{
                    "addresses": ["pod.localhost"], "conditions": {"ready": true},
                    "targetRef": {"kind": "Pod", "namespace": namespace, "name": name_of(&pod)},
                }],
            }),
        ));
        let ca_bundle = plane.authority.bundle();
        Self {
            service,
            deployment,
            api,
            ca_bundle,
            port,
            server: Some(server),
            interceptor,
            slice,
            _node: node,
        }
    }

    /// The `clientConfig` of a webhook or a converter.
    pub fn client_config(&self, path: &str) -> Value {
        with(self.address(), json!({"service": {"path": path}}))
    }

    /// An APIService for `GROUP/v1`, to be created.
    pub fn api_service(&self, group: &str) -> Value {
        let spec = json!({"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 10});
        let api_service = object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "",
            &format!("v1.{group}"),
        );
        with(api_service, json!({"spec": with(spec, self.address())}))
    }

    fn address(&self) -> Value {
        let (namespace, name) = (namespace_of(&self.service), name_of(&self.service));
        json!({"caBundle": self.ca_bundle, "service": {"namespace": namespace, "name": name, "port": self.port}})
    }

    /// Shows every request to `handler` first. It may block, or answer in the backend's place.
    pub fn intercept(
        &self,
        handler: impl Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send + Sync + 'static,
    ) {
        *self.interceptor.lock().unwrap() = Arc::new(handler);
    }

    /// It no longer answers, while its Pod and its endpoint still say that they are ready.
    pub fn fail_unnoticed(&mut self) {
        self.server = None;
    }

    /// The Service stays, with nothing behind it.
    pub fn stop(&mut self) {
        self.server = None;
        self.api.delete(&self.slice, Cascade::Background);
        self.api
            .patch(&self.deployment, json!({"spec": {"replicas": 0}}));
    }

    /// The Service and the Deployment are deleted.
    pub fn uninstall(&mut self) {
        self.server = None;
        for object in [&self.service, &self.deployment] {
            self.api.delete(object, Cascade::Background);
        }
    }
}

fn answer(request: &Request<Bytes>) -> Response<Bytes> {
    let path: Vec<&str> = request.uri().path().split('/').skip(1).collect();
    match (request.method(), path.as_slice()) {
        (&Method::POST, [action @ ("allow" | "deny" | "convert")]) => json_response(&review(
            action,
            &serde_json::from_slice(request.body()).unwrap(),
        )),
        (&Method::GET, ["apis", group, version]) => json_response(&json!({
            "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": format!("{group}/{version}"),
            "resources": [{
                "name": "gauges", "singularName": "gauge", "kind": "Gauge", "namespaced": true,
                "verbs": ["get", "list", "patch", "delete"],
            }],
        })),
        (&Method::GET, ["apis", group, version, .., "gauges"]) => json_response(&json!({
            "apiVersion": format!("{group}/{version}"), "kind": "GaugeList", "metadata": {}, "items": [],
        })),
        _ => not_found(),
    }
}

fn review(action: &str, review: &Value) -> Value {
    let request = &review["request"];
    let verdict = match action {
        "allow" => json!({"allowed": true}),
        "deny" => json!({"allowed": false, "status": {"code": 403, "message": DENIAL}}),
        _ => {
            let convert = |object: &Value| {
                with(
                    object.clone(),
                    json!({"apiVersion": request["desiredAPIVersion"]}),
                )
            };
            let converted: Value = items(&request["objects"]).iter().map(convert).collect();
            json!({"result": {"status": "Success"}, "convertedObjects": converted})
        }
    };
    let response = with(verdict, json!({"uid": request["uid"]}));
    json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
}

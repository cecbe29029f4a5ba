//! Valid inputs for each parser.

pub const TEXTS: &[&[u8]] = &[
    include_bytes!("../../docs/examples/release.yaml"),
    b"ann@box:~$ kubectl get sts,pvc -o yaml\r
Warning: old\r
apiVersion: v1\r
items:\r
- apiVersion: apps/v1\r
  kind: StatefulSet\r
  metadata: &own {name: db, namespace: shop, deletionTimestamp: '2026-01-01T00:00:00Z'}\r
  spec:\r
    replicas: 02\r
    volumeClaimTemplates: [{metadata: {<<: *own, name: data}}]\r
    note: |\r
      ---\r
kind: List\r
$ ",
    br#"{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a\u00e9",
"uid": "1", "finalizers": ["a.example/b"], "creationTimestamp": "2026-01-01T00:00:00Z",
"ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "2"}]}}]}
{"apiVersion": "a.example/v1", "kind": "A", "metadata": {"name": "b"},
"spec": {"secretRef": {"name": "c"}}}"#,
];

/// Two Pods' metadata. The first has every field that is decoded.
pub const LISTS: &[&[u8]] = &[include_bytes!("pods.pb")];

/// A NUL separates two files.
pub const KUBECONFIGS: &[&[u8]] = &[b"current-context: a
contexts: [{name: a, context: {cluster: c, user: u, namespace: n}}]
users:
- name: u
  user:
    as: jo
    as-user-extra: {scope: [view]}
    exec: {command: ./login, args: null, env: [{name: A, value: b}]}
\0kind: Config
clusters:
- name: c
  cluster:
    server: https://jo:pw@[::1]:6443/k8s
    proxy-url: socks5://127.0.0.1:1080
    certificate-authority: ca.crt
users: [{name: u, user: {token: t}}]
"];

pub const CATALOGUES: &[&[u8]] = &[
    include_bytes!("../../docs/examples/catalogue.toml"),
    include_bytes!("../catalogue/deployers.toml"),
    include_bytes!("../catalogue/external.toml"),
    include_bytes!("../catalogue/manifests.toml"),
];

pub const JOURNALS: &[&[u8]] = &[
    include_bytes!("../../tests/manual/formats/journal-1.jsonl"),
    include_bytes!("../../tests/manual/formats/journal-2.jsonl"),
];

//! Gives the same kubeconfig, flags and environment to the real kubectl and to the plugin.
//!
//! Every case ends at one real API server. Some pass through a gateway or a proxy on loopback
//! first, which shows what was sent. Certificates are made with the `openssl` program.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod case;
mod certificate;
mod cluster;
mod gateway;
mod proxy;

mod credential_plugins;
mod credentials;
mod in_cluster;
mod kubeconfig;
mod proxies;
mod tls;
mod transport;

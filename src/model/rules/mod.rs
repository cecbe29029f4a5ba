//! Kubernetes' rules of deletion. Each names the upstream function that it mirrors.

pub mod admission;
pub mod api_service;
pub mod backend;
pub mod collector;
pub mod control_plane;
pub mod controller;
pub mod conversion;
pub mod crd;
pub mod finalizer;
pub mod ghost;
pub mod namespace;
pub mod owner_ref_lint;
pub mod pod;
pub mod protection;
pub mod reference;

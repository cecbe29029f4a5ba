//! What is inferred of third parties' controllers, where Kubernetes itself says nothing.

pub mod installation;
pub mod marks;

//! What is inferred of third parties' controllers, where Kubernetes itself says nothing.

pub mod clean_up;
pub mod controller;
pub mod installation;
pub mod marks;
pub mod served;
pub mod status_messages;

//! Who wrote to which object while a run lasted, by the audit log.

use std::collections::HashMap;

use super::census::Address;
use crate::support::api::CLEANING_UP;
use crate::support::control_plane::CONTROLLERS_USER;
use crate::support::{Request, items, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Actor {
    TheRun,
    /// This test or another, by its own client, by kubectl or Helm, or by another run of the
    /// plugin.
    ATest,
    /// Kubernetes or a stand-in, which deletes only because somebody else has set that going.
    AController,
}

pub struct Write {
    pub actor: Actor,
    /// Whether the run had sent no write yet, and so cannot have caused this one.
    pub precedes_the_run: bool,
    is_delete: bool,
    /// The UIDs of the owners that it set, or of the object whose clean-up this delete is part of.
    parents: Vec<String>,
    position: usize,
}

pub struct History {
    /// Those that were accepted, in order. A `deletecollection` is under an empty name.
    writes: HashMap<Address, Vec<Write>>,
    has_write_of_the_run: bool,
}

impl History {
    /// `users` are the names under which the run's requests arrive.
    pub fn new(requests: Vec<Request>, users: &[String]) -> Self {
        let mut history = Self {
            writes: HashMap::new(),
            has_write_of_the_run: false,
        };
        for (position, request) in requests.iter().enumerate() {
            let actor = actor_of(request, users);
            history.has_write_of_the_run |= actor == Actor::TheRun;
            if (200..300).contains(&request.status()) {
                let is_delete = request.verb.starts_with("delete");
                let owners = items(&request.body["metadata"]["ownerReferences"])
                    .iter()
                    .map(|owner| text(&owner["uid"]));
                let cleaned_up = request
                    .user_agent
                    .split_once(CLEANING_UP)
                    .filter(|_| is_delete)
                    .map(|(_, uid)| uid);
                history
                    .writes
                    .entry(address_of(request))
                    .or_default()
                    .push(Write {
                        actor,
                        precedes_the_run: !history.has_write_of_the_run,
                        is_delete,
                        parents: owners.chain(cleaned_up).map(str::to_owned).collect(),
                        position,
                    });
            }
        }
        history
    }

    pub fn has_write_of_the_run(&self) -> bool {
        self.has_write_of_the_run
    }

    pub fn first_delete_of(&self, address: &Address) -> Option<&Write> {
        let collection = Address {
            name: String::new(),
            ..address.clone()
        };
        let deletes = self
            .writes_to(address)
            .iter()
            .chain(self.writes_to(&collection))
            .filter(|write| write.is_delete);
        deletes.min_by_key(|write| write.position)
    }

    pub fn run_wrote_to(&self, address: &Address) -> bool {
        self.writes_to(address)
            .iter()
            .any(|write| write.actor == Actor::TheRun)
    }

    /// The UIDs of what the object goes with, which no census shows: owners that it was given while
    /// the run lasted, and the object whose clean-up deleted it.
    pub fn parents_of(&self, address: &Address) -> impl Iterator<Item = &String> {
        self.writes_to(address)
            .iter()
            .flat_map(|write| &write.parents)
    }

    fn writes_to(&self, address: &Address) -> &[Write] {
        self.writes.get(address).map_or(&[], Vec::as_slice)
    }
}

fn actor_of(request: &Request, users: &[String]) -> Actor {
    let sender = text(&request.user["username"]);
    let is_stand_in =
        text(&request.impersonated_user["username"]).starts_with("system:serviceaccount:");
    if users.iter().any(|user| user == sender)
        && request.user_agent.starts_with("kubectl-why-stuck/")
    {
        Actor::TheRun
    } else if sender == CONTROLLERS_USER || is_stand_in {
        Actor::AController
    } else {
        Actor::ATest
    }
}

fn address_of(request: &Request) -> Address {
    let field = |name: &str| text(&request.object_ref[name]);
    // The audit log puts a Namespace inside itself.
    let namespace = if request.resource() == "namespaces" {
        ""
    } else {
        field("namespace")
    };
    Address::new(
        field("apiGroup"),
        request.resource(),
        namespace,
        field("name"),
    )
}

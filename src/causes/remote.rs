//! A cause in another cluster, as it blocks an object of this one.
//!
//! A Widget that hangs in a spoke blocks its Application on the hub. To the hub's model and to its
//! plans the Application is the object at fault, and there is nothing to write. Only the report
//! looks inside.

use std::rc::Rc;

use super::{Cause, Code, Explanation, Fault, Level, Remedy};
use crate::api::{Name, Obj};
use crate::change::Command;
use crate::snapshot::Destination;

pub struct RemoteCause {
    pub destination: Destination,
    pub context: Name,
    pub cause: Cause,
    /// From an object that the clean-up deletes to the one that is blocked, each with its status.
    pub path: Vec<(Obj, String)>,
    /// The object that the cause blocks directly.
    pub blocked: Obj,
}

impl RemoteCause {
    /// `held` is the object in this cluster whose clean-up it blocks.
    pub fn blocking(self, held: &Obj) -> Cause {
        let remote = Rc::new(self);
        Cause {
            certainty: remote.cause.certainty,
            remote: Some(remote.clone()),
            ..remote.at(held)
        }
    }

    /// A write there needs a plan of its own. A delete by hand needs the report there, which says
    /// what data it would destroy.
    fn by_hand(&self, remedy: Remedy) -> Option<Remedy> {
        let is_deleting = self.blocked.deletion.is_some();
        let flags: &[&str] = match remedy.level {
            Level::Override => return None,
            Level::Manual
                if remedy.command().is_none() || self.cause.deleted_by_hand().is_none() =>
            {
                return Some(remedy);
            }
            _ if !is_deleting => &["--preflight"],
            Level::Manual => &[],
            Level::Safe => &["--fix"],
            Level::Force => &["--fix", "--force"],
        };
        let asking = Remedy::manual(
            remedy.summary,
            Command::on("why-stuck", &self.blocked, flags),
        );
        Some(match remedy.loses {
            Some(loss) => asking.losing(loss),
            None => asking,
        })
    }
}

impl Fault for Rc<RemoteCause> {
    fn code(&self) -> Code {
        self.cause.code()
    }

    fn explain(&self, _: &Obj) -> Explanation {
        let Explanation {
            summary,
            evidence,
            remedies,
        } = self.cause.explain();
        let mut remedies: Vec<Remedy> = remedies
            .into_iter()
            .filter_map(|it| self.by_hand(it))
            .collect();
        if remedies.is_empty() {
            let ask = Command::on("why-stuck", &self.blocked, &["-v", "1"]);
            remedies.push(Remedy::manual("see the last resorts in that cluster", ask));
        }
        Explanation {
            summary: format!("on {}, {summary}", self.context),
            evidence,
            remedies,
        }
    }

    fn status(&self) -> String {
        self.cause.fault.status()
    }

    fn subject(&self, _: &Obj) -> Name {
        format!(
            "{} {}",
            self.context,
            self.cause.fault.subject(&self.cause.object)
        )
        .into()
    }

    fn finalizer_group(&self, _: &Obj) -> Option<Name> {
        self.cause.fault.finalizer_group(&self.cause.object)
    }
}

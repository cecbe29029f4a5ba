//! The write that stops a deployer, such as an Argo CD Application, and the one that takes it back.
//! The catalogue has the patch for each type.

use serde_json::{Map, Value, json};

use super::{ActionDetails, ActionRole, Edit, merge_patch};
use crate::api::Obj;
use crate::catalogue;

pub fn details(deployer: &Obj) -> ActionDetails {
    ActionDetails {
        summary: format!("stop {deployer} from applying the deleted objects again"),
        edit: Edit::Patch(patch_for(deployer)),
        nature: ActionRole::Plain,
        undo: None,
        reverse: Some(|deployer, before, _| {
            merge_patch(deployer, &restoring(&patch_for(deployer), before))
        }),
    }
}

fn patch_for(deployer: &Obj) -> Value {
    let mut entries = catalogue::deployers().iter();
    let entry = entries.find(|entry| deployer.resource.fits(&entry.on));
    entry
        .and_then(|entry| entry.stop.as_ref())
        .map_or(json!({}), |stop| stop.0.clone().into())
}

/// The merge patch that gives each field of `patch` the value that it has in `before`.
fn restoring(patch: &Value, before: &Value) -> Value {
    let Some(fields) = patch.as_object() else {
        return before.clone();
    };
    let restored = fields
        .iter()
        .map(|(key, field)| (key.clone(), restoring(field, &before[key])));
    restored.collect::<Map<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reverse_restores_only_what_the_patch_touched() {
        let patch = json!({"spec": {"syncPolicy": {"automated": null}, "suspend": true}});
        let before = json!({"spec": {"syncPolicy": {"automated": {"prune": true}, "retry": {}}}});
        assert_eq!(
            restoring(&patch, &before),
            json!({"spec": {"syncPolicy": {"automated": {"prune": true}}, "suspend": null}})
        );
    }
}

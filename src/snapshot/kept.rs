//! Cuts an object down to the fields that some code has declared. Everything else is dropped, so
//! that neither memory nor a saved snapshot holds a Secret's data, env values, arguments or copies
//! of a manifest.
//!
//! Say that only `/spec/volumes/*/name` is declared for Pods. A Pod with the spec `{hostname: a,
//! volumes: [{name: data, emptyDir: {}}]}` then keeps its metadata and the body `{spec: {volumes:
//! [{name: data}]}}`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::field_mask::FieldMask;
use crate::api::{
    AppliesTo, Depth, Field, Object, Resource, claim_names, is_pause_key, prerequisites,
    referenced_names, status_notes, status_selectors,
};
#[cfg(test)]
use crate::api::{Name, object::read_check::DeclaredTree};
use crate::text::{fits, masked};

const ANNOTATIONS: &str = "/metadata/annotations/";

/// Some objects, and the pointers that are declared for them, each split into its steps.
type DeclaredPaths = (AppliesTo, Vec<Vec<String>>);

/// All the declared fields. `model::KEPT` is the one that the program uses.
#[derive(Default)]
pub struct Kept {
    bodies: Vec<DeclaredPaths>,
    /// Patterns for the keys of annotations. A declared annotation is kept on every object that has
    /// it, whatever type it was declared for.
    annotations: BTreeSet<String>,
    /// Each declared field, as a saved snapshot records it.
    pub record: BTreeSet<String>,
    /// The declarations for each type and list of finalizers that has been met.
    #[cfg(test)]
    trees: std::sync::Mutex<foldhash::HashMap<TreeKey, &'static DeclaredTree>>,
}

#[cfg(test)]
type TreeKey = (Arc<Resource>, Name, Box<[Name]>);

#[cfg(test)]
impl Kept {
    /// Has each read of the object's body checked against the declarations that apply to it.
    fn with_read_check(&self, mut object: Object) -> Object {
        let resource = &object.resource;
        let key = (
            resource.clone(),
            resource.kind.clone(),
            object.finalizers.clone(),
        );
        let tree =
            *self.trees.lock().unwrap().entry(key).or_insert_with(|| {
                DeclaredTree::leak(&object, paths_for(self.bodies.iter(), &object))
            });
        object.declared = Some(tree);
        object
    }
}

impl FromIterator<Field> for Kept {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        let mut kept = Self::default();
        for field in fields
            .into_iter()
            .filter(|field| !is_always_kept(field.path))
        {
            kept.record.insert(field.to_string());
            if let Some(key) = field.path.strip_prefix(ANNOTATIONS) {
                kept.annotations.insert(key.replace("~1", "/"));
            } else if let Some((_, paths)) = kept
                .bodies
                .iter_mut()
                .find(|(applies_to, _)| *applies_to == field.of)
            {
                paths.push(steps(field.path));
            } else {
                kept.bodies.push((field.of, vec![steps(field.path)]));
            }
        }
        kept
    }
}

/// An object's identity, labels, owners and finalizers need no declaration.
fn is_always_kept(path: &str) -> bool {
    path == "/kind" || (path.starts_with("/metadata/") && !path.starts_with(ANNOTATIONS))
}

/// Whether a saved snapshot has kept the field `path` of this object. `record` lists the fields
/// that were declared when the snapshot was saved.
pub fn was_kept(record: &BTreeSet<String>, object: &Object, path: &str) -> bool {
    let covers = |(applies_to, kept): (&str, &str)| {
        if path.starts_with(ANNOTATIONS) {
            return fits(kept, path);
        }
        let is_within_kept = path
            .strip_prefix(kept)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        is_within_kept && recorded_field_applies(applies_to, object)
    };
    is_always_kept(path)
        || record
            .iter()
            .filter_map(|field| field.split_once(' '))
            .any(covers)
}

/// `applies_to` is a plural, `kind:PATTERN` or `finalizer:PATTERN`, as `Field` prints it.
fn recorded_field_applies(applies_to: &str, object: &Object) -> bool {
    match applies_to.split_once(':') {
        Some(("kind", pattern)) => object.resource.fits(pattern),
        Some((_, pattern)) => object
            .finalizers
            .iter()
            .any(|finalizer| fits(pattern, finalizer)),
        None => object.resource.plural == applies_to,
    }
}

/// Splits a JSON pointer into its unescaped keys.
fn steps(path: &str) -> Vec<String> {
    path.split('/')
        .skip(1)
        .map(|step| step.replace("~1", "/").replace("~0", "~"))
        .collect()
}

impl Kept {
    /// Makes an object of the API server's JSON. `None` if the JSON has no name.
    pub fn object(&self, resource: &Arc<Resource>, whole: &Value, depth: Depth) -> Option<Object> {
        self.cut(self.bodies.iter(), resource, whole, depth)
    }

    /// Picks out the declarations that can apply to objects of one type.
    pub fn of_type(&self, resource: Resource) -> KeptOfType<'_> {
        let resource = Arc::new(resource);
        let blank = Object::blank(&resource, None, "");
        let may_apply = |(applies_to, _): &&DeclaredPaths| {
            !matches!(applies_to, AppliesTo::Type(_) | AppliesTo::Kind(_))
                || applies_to.includes(&blank)
        };
        let bodies: Vec<_> = self.bodies.iter().filter(may_apply).collect();
        let mut mask = FieldMask::default();
        mask.add(&["metadata"]);
        if !resource.is_built_in() {
            // Prerequisites may be named anywhere in the spec, and selectors anywhere in the
            // status.
            mask.add(&["spec"]);
            mask.add(&["status"]);
        }
        for path in bodies.iter().flat_map(|(_, paths)| paths) {
            mask.add(path);
        }
        KeptOfType {
            resource,
            kept: self,
            bodies,
            mask,
        }
    }

    fn cut<'a>(
        &self,
        bodies: impl Iterator<Item = &'a DeclaredPaths>,
        resource: &Arc<Resource>,
        whole: &Value,
        depth: Depth,
    ) -> Option<Object> {
        let object = Object::from_json(resource, whole, depth, |key| self.keeps_annotation(key))?;
        #[cfg(test)]
        let object = self.with_read_check(object);
        let mut body = Value::Null;
        if depth == Depth::Full && !resource.holds_data() {
            for path in paths_for(bodies, &object) {
                copy(whole, &mut body, path);
            }
            for pointer in conventional_pointers(&object, whole) {
                copy(whole, &mut body, &steps(&pointer));
            }
        }
        mask_credentials(&mut body);
        Some(object.with_body(&body))
    }

    pub fn keeps_annotation(&self, key: &str) -> bool {
        // Beside each handler's progress, kopf keeps a copy of the manifest.
        let is_copy = key.contains("last-handled-configuration");
        is_pause_key(key) || (!is_copy && self.annotations.iter().any(|pattern| fits(pattern, key)))
    }
}

/// Those of the declared paths that apply to the object.
fn paths_for<'d>(
    declared: impl Iterator<Item = &'d DeclaredPaths>,
    object: &Object,
) -> impl Iterator<Item = &'d Vec<String>> {
    declared
        .filter(|(applies_to, _)| applies_to.includes(object))
        .flat_map(|(_, paths)| paths)
}

/// The fields of a custom resource that are kept with no declaration, because they are found by
/// their shape: the PVCs that it names, the prerequisites in its spec and, if it has a finalizer,
/// the other references there, and the selectors and messages in its status.
fn conventional_pointers(object: &Object, whole: &Value) -> Vec<String> {
    let mut pointers = Vec::new();
    if object.resource.is_built_in() {
        return pointers;
    }
    pointers.extend(claim_names(whole).into_iter().flat_map(|found| found.paths));
    pointers.extend(
        prerequisites(whole)
            .into_iter()
            .flat_map(|found| found.paths),
    );
    if !object.finalizers.is_empty() {
        pointers.extend(
            status_selectors(whole)
                .into_iter()
                .map(|found| found.pointer),
        );
        pointers.extend(
            status_notes(whole)
                .into_iter()
                .flat_map(|found| found.paths),
        );
        pointers.extend(
            referenced_names(whole)
                .into_iter()
                .map(|(pointer, _)| pointer),
        );
    }
    pointers
}

/// The declarations for one type, picked out once for the many objects of that type in a dump.
pub struct KeptOfType<'a> {
    pub resource: Arc<Resource>,
    kept: &'a Kept,
    bodies: Vec<&'a DeclaredPaths>,
    mask: FieldMask,
}

impl KeptOfType<'_> {
    /// Parses only the parts of an object's JSON that [`Self::object`] reads.
    pub fn parse(&self, json: &str) -> serde_json::Result<Value> {
        self.mask.parse(json)
    }

    pub fn object(&self, whole: &Value) -> Option<Object> {
        self.kept.cut(
            self.bodies.iter().copied(),
            &self.resource,
            whole,
            Depth::Full,
        )
    }
}

/// Masks whatever looks like a credential, in every string of the JSON.
pub fn mask_credentials(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(safe) = masked(text) {
                *text = safe;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_credentials),
        // A CEL expression is code, which a mask would break.
        Value::Object(fields) => {
            for (key, field) in fields {
                if key != "expression" {
                    mask_credentials(field);
                }
            }
        }
        _ => {}
    }
}

/// Copies what `path` leads to; `*` stands for each item of a list.
fn copy(from: &Value, to: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else {
        *to = from.clone();
        return;
    };
    match from {
        Value::Array(items) => {
            let wanted = |index: usize| step == "*" || step.parse() == Ok(index);
            if !to.is_array() {
                *to = Value::Array(Vec::new());
            }
            let Value::Array(copies) = to else { return };
            for (index, item) in items.iter().enumerate().filter(|(index, _)| wanted(*index)) {
                copies.resize(copies.len().max(index + 1), Value::Null);
                copy(item, &mut copies[index], rest);
            }
        }
        Value::Object(fields) => {
            let Some(field) = fields.get(step) else {
                return;
            };
            if let Some(copied) = to.get_mut(step) {
                return copy(field, copied, rest);
            }
            let mut copied = Value::Null;
            copy(field, &mut copied, rest);
            if !copied.is_null() {
                if !to.is_object() {
                    *to = Value::Object(Map::new());
                }
                to[step] = copied;
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::{Fields, Json, Type};

    /// A Pod with this spec, of which only the node and the volumes' names are declared.
    fn pod(spec: Value) -> Object {
        let fields = Fields::of(Type::POD, &["/spec/nodeName", "/spec/volumes/*/name"]);
        let kept: Kept = fields.each().collect();
        let resource = Resource::guessed("v1", "Pod", true).into();
        let whole = json!({"metadata": {"name": "web"}, "spec": spec});
        kept.object(&resource, &whole, Depth::Full).unwrap()
    }

    #[test]
    fn declared_fields_are_read_and_the_check_leaves_no_trace() {
        let pod = pod(json!({"hostname": "a", "volumes": [{"name": "data", "emptyDir": {}}]}));
        assert_eq!(pod.body().text("/spec/nodeName"), "");
        assert_eq!(pod.body().list("/spec/volumes")[0].text("/name"), "data");
        let kept = json!({"volumes": [{"name": "data"}]});
        assert_eq!(pod.body()["spec"], kept);
        assert_eq!(pod.to_json()["spec"], kept);
    }

    #[test]
    fn a_field_that_the_type_cannot_have_needs_no_declaration() {
        assert!(
            pod(json!({}))
                .body()
                .at("/spec/template/metadata")
                .is_null()
        );
    }

    #[test]
    #[should_panic(expected = "/spec/hostname is read of pods")]
    fn reading_an_undeclared_field_fails() {
        pod(json!({"nodeName": "w1", "hostname": "a"}))
            .body()
            .text("/spec/hostname");
    }

    #[test]
    #[should_panic(expected = "/spec/hostname is read of pods")]
    fn reading_an_undeclared_field_fails_though_the_object_lacks_it_and_its_parent() {
        pod(Value::Null).body().at("/spec").text("/hostname");
    }

    #[test]
    #[should_panic(expected = "/spec/volumes/*/hostPath/path is read of pods")]
    fn reading_an_undeclared_field_of_a_list_item_fails() {
        let pod = pod(json!({"volumes": [{"name": "data"}]}));
        pod.body().list("/spec/volumes")[0].text("/hostPath/path");
    }

    #[test]
    #[should_panic(expected = "/spec (as a whole) is read of pods")]
    fn reading_all_of_a_partly_declared_field_fails() {
        pod(json!({"nodeName": "w1"}))
            .body()
            .typed::<Value>("/spec");
    }

    #[test]
    #[should_panic(expected = "/spec/hostname is read of pods")]
    fn selecting_by_an_undeclared_field_fails() {
        pod(json!({})).selectable_field("spec.hostname");
    }
}

//! Reads the manifest of a Helm release document by document. Helm sorts and keeps whole documents,
//! so it matters which List an object came in.

use std::cell::RefCell;

use anyhow::anyhow;
use serde_json::{Map, Value, json};

use super::Each;
use super::documents::{self, Sink};
use super::error::Result;
use super::objects::{NonObjectPolicy, ObjectCollector};
use super::text::Text;

/// Calls `each` for every document, with its top (`kind` and `metadata`) and its objects.
pub fn read_manifest(text: &str, each: &mut dyn FnMut(&Value, &[Value])) -> anyhow::Result<()> {
    let found = RefCell::new(Vec::new());
    let mut receiver: &mut Each<'_> = &mut |object, _| {
        found.borrow_mut().push(object);
        Ok(())
    };
    let mut sink = ByDocument {
        collector: ObjectCollector::new("", None, NonObjectPolicy::Refuse, &mut receiver),
        finish: &mut |top| each(top, &found.take()),
    };
    Text::decode(text.as_bytes())
        .and_then(|mut text| documents::read(&mut text, &mut sink))
        .map_err(|_| anyhow!("the manifest is not a set of Kubernetes objects"))
}

struct ByDocument<'a, 'f> {
    collector: ObjectCollector<'a>,
    /// Called with a document's top, once the collector has passed on all of its objects.
    finish: &'f mut dyn FnMut(&Value),
}

impl Sink for ByDocument<'_, '_> {
    fn item(&mut self, list: &Map<String, Value>, item: Value, line: usize) -> Result<()> {
        self.collector.item(list, item, line)
    }

    fn document(&mut self, document: Value, line: usize) -> Result<()> {
        let top = json!({"kind": document.get("kind"), "metadata": document.get("metadata")});
        self.collector.document(document, line)?;
        (self.finish)(&top);
        Ok(())
    }

    fn non_object(&mut self, line: usize, problem: &str) -> Result<()> {
        self.collector.non_object(line, problem)
    }
}

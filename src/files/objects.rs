//! Turns documents into objects: unwraps Lists, and gives the items of a typed List their type.
//!
//! The items of a `PodList` may have no `kind` of their own, and the List's `kind` may come last:
//!
//! ```yaml
//! apiVersion: v1
//! items:
//! - metadata: {name: web-0}
//! kind: PodList
//! ```
//!
//! So `web-0` waits in memory until `kind` is read, and is then passed on as a Pod. If too many
//! items wait, the file is read a second time, only to find the `kind` of each List.

use std::mem;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Map, Value};

use super::documents::{self, Sink};
use super::error::{Error, Result};
use super::json::Unparsed;
use super::limits::{MAX_WAITING_BYTES, Size, WAITING_BYTES};
use super::text::Text;
use super::{Origin, Receiver};
use crate::api::Json;

/// What to do with a document that is not a Kubernetes object.
#[derive(Clone, Copy, PartialEq)]
pub enum NonObjectPolicy {
    /// Fail with an error.
    Refuse,
    /// Go on, and keep the first such problem for the report.
    Note,
    /// Go on silently, unless the document seems to have objects inside it. Then do as for `Note`.
    Ignore,
}

/// The `Sink` that finds the objects in the documents of one file, and passes them to a `Receiver`.
pub struct ObjectCollector<'a> {
    file: Arc<str>,
    /// Set if the file can be read a second time.
    path: Option<&'a Path>,
    policy: NonObjectPolicy,
    receiver: &'a mut dyn Receiver,
    /// The first problem that the policy said to note.
    pub first_non_object: Option<Error>,
    /// How many objects were passed to the receiver.
    object_count: usize,
    /// The position of the current document in the file, from 0.
    document_index: usize,
    list: OpenList,
    /// Set once the file has been read a second time.
    searched_ahead: Option<ItemTypes>,
}

/// The state of the document whose items are being read.
#[derive(Default)]
struct OpenList {
    has_passed_items: bool,
    /// The items that wait for the List's `kind`, each with its line. They are kept as JSON text,
    /// which takes a fraction of a `Value`'s memory.
    waiting: Vec<(Box<str>, usize)>,
    waiting_bytes: usize,
}

/// The type that a typed List gives to its items.
#[derive(Clone)]
struct ItemType {
    api_version: String,
    kind: String,
}

impl ItemType {
    /// `Pod` for a `PodList`; none for a plain `List`.
    fn of(list: &Map<String, Value>) -> Option<Self> {
        let kind = text(list, "kind")?
            .strip_suffix("List")
            .filter(|kind| !kind.is_empty())?;
        Some(Self {
            api_version: text(list, "apiVersion")?.to_owned(),
            kind: kind.to_owned(),
        })
    }

    fn fill_in(&self, item: &mut Map<String, Value>) {
        for (key, value) in [("apiVersion", &self.api_version), ("kind", &self.kind)] {
            if text(item, key).is_none() {
                item.insert(key.to_owned(), value.as_str().into());
            }
        }
    }
}

impl<'a> ObjectCollector<'a> {
    pub(super) fn new(
        file: &str,
        path: Option<&'a Path>,
        policy: NonObjectPolicy,
        receiver: &'a mut dyn Receiver,
    ) -> Self {
        Self {
            file: file.into(),
            path,
            policy,
            receiver,
            first_non_object: None,
            object_count: 0,
            document_index: 0,
            list: OpenList::default(),
            searched_ahead: None,
        }
    }

    pub fn found_any(&self) -> bool {
        self.object_count > 0
    }

    /// Passes `value` to the receiver, or each of its items if it is a List.
    fn pass_on(&mut self, value: Value, item_type: Option<&ItemType>, line: usize) -> Result<()> {
        let mut fields = match value {
            Value::Object(fields) => fields,
            other => {
                return self.reject(
                    &other,
                    line,
                    "expected a mapping with `apiVersion` and `kind`",
                );
            }
        };
        if let Some(item_type) = item_type {
            item_type.fill_in(&mut fields);
        }
        if is_list(&fields) {
            let item_type = ItemType::of(&fields);
            let Some(Value::Array(items)) = fields.remove("items") else {
                return Ok(());
            };
            return items
                .into_iter()
                .try_for_each(|item| self.pass_on(item, item_type.as_ref(), line));
        }
        let value = Value::Object(fields);
        // In a dump, `dump::untyped` can often infer the type of an object that has a name.
        let may_lack_type =
            self.policy != NonObjectPolicy::Refuse && value.some_text("/metadata/name").is_some();
        match (value.some_text("/apiVersion"), value.some_text("/kind")) {
            (Some(_), Some("List")) => {
                return Err(Error::at(line, "the `items` of this List are not a list"));
            }
            _ if may_lack_type => {}
            // An event may say that its object is gone, so the object is not simply unwrapped.
            _ if is_watch_event(&value) => {
                let problem = "this is an event of a watch; run `kubectl get` without `--watch`";
                return self.non_object(line, problem);
            }
            (None, None) => {
                return self.reject(&value, line, "it has no `apiVersion` and no `kind`");
            }
            (None, _) => {
                return self.reject(&value, line, "`apiVersion` is missing or not a string");
            }
            (_, None) => return self.reject(&value, line, "`kind` is missing or not a string"),
            (Some(_), Some(_)) => {}
        }
        self.object_count += 1;
        let origin = self.origin(line);
        self.receiver.object(value, origin).map_err(Error::Caller)
    }

    fn origin(&self, line: usize) -> Origin {
        Origin {
            file: self.file.clone(),
            line: NonZeroUsize::new(line),
        }
    }

    /// Applies the policy to a value that is not a Kubernetes object.
    fn reject(&mut self, value: &Value, line: usize, why: &str) -> Result<()> {
        if self.policy == NonObjectPolicy::Ignore && !has_object_within(value) {
            return Ok(());
        }
        self.non_object(line, &format!("not a Kubernetes object: {why}"))
    }

    /// Whether a document with `items` but no `kind` is taken for a List. In a dump it is, because
    /// Go's typed clients leave out the `kind` of a List, as they do that of its items.
    fn is_untyped_list(&self, fields: &Map<String, Value>) -> bool {
        self.policy != NonObjectPolicy::Refuse && text(fields, "kind").is_none()
    }

    /// Keeps an item until its type is known. If too many items wait, this searches the file for
    /// the type, or fails if the file cannot be read again.
    fn wait_for_kind(&mut self, item: &Value, line: usize) -> Result<()> {
        let json = item.to_string().into_boxed_str();
        self.list.waiting_bytes += json.len() + size_of::<(String, usize)>();
        self.list.waiting.push((json, line));
        match self.path {
            Some(path) if self.list.waiting_bytes > WAITING_BYTES => {
                if self.searched_ahead.is_none() {
                    self.searched_ahead = Some(ItemTypes::search(path)?);
                }
                let item_type = self.type_found_ahead();
                self.release_waiting(item_type.as_ref())
            }
            None if self.list.waiting_bytes > MAX_WAITING_BYTES => Err(Error::at(
                line,
                "too many items come before the List's `kind` for a pipe; save it to a file",
            )),
            _ => Ok(()),
        }
    }

    fn type_found_ahead(&self) -> Option<ItemType> {
        self.searched_ahead
            .as_ref()?
            .by_document_index
            .get(&self.document_index)
            .cloned()
    }

    fn release_waiting(&mut self, item_type: Option<&ItemType>) -> Result<()> {
        for (item, line) in self.take_waiting() {
            self.list.has_passed_items = true;
            self.pass_on(item, item_type, line)?;
        }
        Ok(())
    }

    /// Ends a document whose `items` were read one by one. `fields` has its other fields.
    fn finish_list(&mut self, mut fields: Map<String, Value>, line: usize) -> Result<()> {
        if fields.contains_key("apiVersion") && !fields.contains_key("kind") {
            let problem = "this List has no `kind`; the file seems to be cut short";
            return Err(Error::at(line, problem));
        }
        if self.list.has_passed_items || is_list(&fields) || self.is_untyped_list(&fields) {
            return self.release_waiting(ItemType::of(&fields).as_ref());
        }
        // The document is not a List, but one object with a field named `items`. Put them back.
        let mut size = Size::default();
        let mut items = Vec::new();
        for (item, _) in self.take_waiting() {
            size = size.plus(Size::of(&item));
            size.check(line)?;
            items.push(item);
        }
        fields.insert("items".to_owned(), items.into());
        self.pass_on(Value::Object(fields), None, line)
    }

    fn take_waiting(&mut self) -> impl Iterator<Item = (Value, usize)> + use<> {
        self.list.waiting_bytes = 0;
        let waiting = mem::take(&mut self.list.waiting).into_iter();
        waiting.map(|(json, line)| (serde_json::from_str(&json).unwrap_or_default(), line))
    }
}

impl Sink for ObjectCollector<'_> {
    fn comment(&mut self, line: &[u8]) {
        self.receiver.comment(line);
    }

    fn item(&mut self, list: &Map<String, Value>, item: Value, line: usize) -> Result<()> {
        let item_type = ItemType::of(list).or_else(|| self.type_found_ahead());
        let is_type_known =
            item_type.is_some() || has_type(list) || item.as_object().is_some_and(has_type);
        if !is_type_known || !self.list.waiting.is_empty() {
            return self.wait_for_kind(&item, line);
        }
        self.list.has_passed_items = true;
        self.pass_on(item, item_type.as_ref(), line)
    }

    fn document(&mut self, document: Value, line: usize) -> Result<()> {
        let had_items = self.list.has_passed_items || !self.list.waiting.is_empty();
        if document.text("/kind") == "List" {
            let is_empty = !had_items && document.list("/items").is_empty();
            self.receiver.list_ends(&self.file, is_empty);
        }
        match document {
            Value::Null => {}
            Value::Object(fields) if had_items => self.finish_list(fields, line)?,
            other => self.pass_on(other, None, line)?,
        }
        self.list = OpenList::default();
        self.document_index += 1;
        Ok(())
    }

    fn takes_text(
        &mut self,
        list: Option<&Map<String, Value>>,
        object: &Unparsed<'_>,
        line: usize,
    ) -> bool {
        let is_untyped = object.api_version.is_none() || object.kind.is_none();
        let item_type = list
            .filter(|_| is_untyped)
            .and_then(|list| ItemType::of(list).or_else(|| self.type_found_ahead()));
        let api_version = object
            .api_version
            .or(item_type.as_ref().map(|known| &*known.api_version))
            .unwrap_or_default();
        let kind = object
            .kind
            .or(item_type.as_ref().map(|known| &*known.kind))
            .unwrap_or_default();
        let is_single_object = !api_version.is_empty()
            && !kind.is_empty()
            && !kind.ends_with("List")
            && object.items.is_none();
        // An object must not overtake the items that wait.
        if !is_single_object || !self.list.waiting.is_empty() {
            return false;
        }
        let origin = self.origin(line);
        if !self
            .receiver
            .takes_text(api_version, kind, object.json, origin)
        {
            return false;
        }
        self.object_count += 1;
        if list.is_some() {
            self.list.has_passed_items = true;
        } else {
            self.document_index += 1;
        }
        true
    }

    fn non_object(&mut self, line: usize, problem: &str) -> Result<()> {
        if self.policy == NonObjectPolicy::Refuse {
            return Err(Error::at(line, problem));
        }
        self.first_non_object
            .get_or_insert_with(|| Error::at(line, problem));
        Ok(())
    }
}

/// Whether this is what `kubectl get --watch --output-watch-events` prints around an object.
fn is_watch_event(value: &Value) -> bool {
    matches!(value.text("/type"), "ADDED" | "MODIFIED" | "DELETED")
        && value.at("/object").is_object()
}

/// Whether something with a `metadata.name` is nested anywhere in `value`.
fn has_object_within(value: &Value) -> bool {
    let fields = value.entries("").map(|(_, field)| field);
    fields
        .chain(value.list(""))
        .any(|part| part.some_text("/metadata/name").is_some() || has_object_within(part))
}

/// The item type of each typed List in a file, found by reading the file a second time.
#[derive(Default)]
struct ItemTypes {
    document_index: usize,
    by_document_index: HashMap<usize, ItemType>,
}

impl ItemTypes {
    fn search(path: &Path) -> Result<Self> {
        let mut types = Self::default();
        documents::read(&mut Text::open(path)?, &mut types)?;
        Ok(types)
    }
}

impl Sink for ItemTypes {
    fn item(&mut self, _: &Map<String, Value>, _: Value, _: usize) -> Result<()> {
        Ok(())
    }

    fn document(&mut self, document: Value, _: usize) -> Result<()> {
        if let Some(item_type) = document.as_object().and_then(ItemType::of) {
            self.by_document_index
                .insert(self.document_index, item_type);
        }
        self.document_index += 1;
        Ok(())
    }
}

/// The field `key`, if it is a string that is not empty.
fn text<'a>(fields: &'a Map<String, Value>, key: &str) -> Option<&'a str> {
    fields.get(key)?.as_str().filter(|text| !text.is_empty())
}

fn has_type(fields: &Map<String, Value>) -> bool {
    text(fields, "apiVersion").is_some() && text(fields, "kind").is_some()
}

/// A kind such as `AllowList` is an ordinary object unless it has `items`.
fn is_list(fields: &Map<String, Value>) -> bool {
    match (text(fields, "kind"), fields.get("items")) {
        (Some(kind), Some(Value::Array(_) | Value::Null)) => kind.ends_with("List"),
        (kind, None) => kind == Some("List"),
        _ => false,
    }
}

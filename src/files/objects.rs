//! Turns documents into objects: unwraps Lists, and gives the items of a typed List their type.

use std::mem;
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

/// What becomes of a document that is no Kubernetes object.
#[derive(Clone, Copy, PartialEq)]
pub enum Strays {
    Refuse,
    Note,
    /// Unless it seems to have objects within.
    PassOver,
}

pub struct ObjectCollector<'a> {
    file: Arc<str>,
    /// Set if the file can be read a second time.
    path: Option<&'a Path>,
    strays: Strays,
    receiver: &'a mut dyn Receiver,
    pub first_stray: Option<Error>,
    handed_over: usize,
    /// Counts the file's documents.
    ordinal: usize,
    list: OpenList,
    searched_ahead: Option<ItemTypes>,
}

/// The document whose items are arriving.
#[derive(Default)]
struct OpenList {
    gave_items: bool,
    /// Items, with their lines, that wait for the List's `kind`. JSON text takes a fraction of a
    /// `Value`'s memory.
    waiting: Vec<(Box<str>, usize)>,
    waiting_bytes: usize,
}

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
        strays: Strays,
        receiver: &'a mut dyn Receiver,
    ) -> Self {
        let list = OpenList::default();
        Self {
            file: file.into(),
            path,
            strays,
            receiver,
            first_stray: None,
            handed_over: 0,
            ordinal: 0,
            list,
            searched_ahead: None,
        }
    }

    pub fn found_any(&self) -> bool {
        self.handed_over > 0
    }

    fn hand_over(&mut self, value: Value, item_type: Option<&ItemType>, line: usize) -> Result<()> {
        let mut fields = match value {
            Value::Object(fields) => fields,
            other => {
                return self.no_object(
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
                .try_for_each(|item| self.hand_over(item, item_type.as_ref(), line));
        }
        let value = Value::Object(fields);
        // A dump's reader can often tell the type of what has a name.
        let may_lack_type =
            self.strays != Strays::Refuse && value.some_text("/metadata/name").is_some();
        match (value.some_text("/apiVersion"), value.some_text("/kind")) {
            (Some(_), Some("List")) => {
                return Err(Error::at(line, "the `items` of this List are not a list"));
            }
            _ if may_lack_type => {}
            (None, None) => {
                return self.no_object(&value, line, "it has no `apiVersion` and no `kind`");
            }
            (None, _) => {
                return self.no_object(&value, line, "`apiVersion` is missing or not a string");
            }
            (_, None) => return self.no_object(&value, line, "`kind` is missing or not a string"),
            (Some(_), Some(_)) => {}
        }
        self.handed_over += 1;
        self.receiver
            .object(
                value,
                Origin {
                    file: self.file.clone(),
                    line,
                },
            )
            .map_err(Error::Caller)
    }

    fn no_object(&mut self, value: &Value, line: usize, why: &str) -> Result<()> {
        if self.strays == Strays::PassOver && !has_object_within(value) {
            return Ok(());
        }
        self.stray(line, &format!("not a Kubernetes object: {why}"))
    }

    /// Go's typed clients leave out a List's `kind`, as they do its items'.
    fn is_untyped_list(&self, fields: &Map<String, Value>) -> bool {
        self.strays != Strays::Refuse && text(fields, "kind").is_none()
    }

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
            .by_ordinal
            .get(&self.ordinal)
            .cloned()
    }

    fn release_waiting(&mut self, item_type: Option<&ItemType>) -> Result<()> {
        self.take_waiting().try_for_each(|(item, line)| {
            self.list.gave_items = true;
            self.hand_over(item, item_type, line)
        })
    }

    fn take_waiting(&mut self) -> impl Iterator<Item = (Value, usize)> + use<> {
        self.list.waiting_bytes = 0;
        let waiting = mem::take(&mut self.list.waiting).into_iter();
        waiting.map(|(json, line)| (serde_json::from_str(&json).unwrap_or_default(), line))
    }
}

impl Sink for ObjectCollector<'_> {
    fn item(&mut self, so_far: &Map<String, Value>, item: Value, line: usize) -> Result<()> {
        let item_type = ItemType::of(so_far).or_else(|| self.type_found_ahead());
        let is_settled =
            item_type.is_some() || has_type(so_far) || item.as_object().is_some_and(has_type);
        if !is_settled || !self.list.waiting.is_empty() {
            return self.wait_for_kind(&item, line);
        }
        self.list.gave_items = true;
        self.hand_over(item, item_type.as_ref(), line)
    }

    fn document(&mut self, document: Value, line: usize) -> Result<()> {
        match document {
            Value::Null => {}
            Value::Object(mut fields) if self.list.gave_items || !self.list.waiting.is_empty() => {
                if fields.contains_key("apiVersion") && !fields.contains_key("kind") {
                    return Err(Error::at(
                        line,
                        "this List has no `kind`; the file seems to be cut short",
                    ));
                } else if self.list.gave_items || is_list(&fields) || self.is_untyped_list(&fields)
                {
                    self.release_waiting(ItemType::of(&fields).as_ref())?;
                } else {
                    // No List after all, but an object with a field of that name.
                    let mut size = Size::default();
                    let items = self.take_waiting().map(|(item, _)| {
                        size = size.plus(Size::of(&item)).of_one_object(line)?;
                        Ok(item)
                    });
                    fields.insert("items".to_owned(), items.collect::<Result<_>>()?);
                    self.hand_over(Value::Object(fields), None, line)?;
                }
            }
            other => self.hand_over(other, None, line)?,
        }
        self.list = OpenList::default();
        self.ordinal += 1;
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
        let is_plain = !api_version.is_empty()
            && !kind.is_empty()
            && !kind.ends_with("List")
            && object.items.is_none();
        let origin = Origin {
            file: self.file.clone(),
            line,
        };
        if !is_plain
            || !self.list.waiting.is_empty()
            || !self
                .receiver
                .takes_text(api_version, kind, object.json, origin)
        {
            return false;
        }
        self.handed_over += 1;
        if list.is_some() {
            self.list.gave_items = true;
        } else {
            self.ordinal += 1;
        }
        true
    }

    fn stray(&mut self, line: usize, problem: &str) -> Result<()> {
        if self.strays == Strays::Refuse {
            return Err(Error::at(line, problem));
        }
        self.first_stray
            .get_or_insert_with(|| Error::at(line, problem));
        Ok(())
    }
}

fn has_object_within(value: &Value) -> bool {
    let fields = value.entries("").map(|(_, field)| field);
    fields
        .chain(value.list(""))
        .any(|part| part.some_text("/metadata/name").is_some() || has_object_within(part))
}

/// The item type of each typed List in a file, found by a pass of its own.
#[derive(Default)]
struct ItemTypes {
    ordinal: usize,
    by_ordinal: HashMap<usize, ItemType>,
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
        self.by_ordinal.extend(
            document
                .as_object()
                .and_then(ItemType::of)
                .map(|found| (self.ordinal, found)),
        );
        self.ordinal += 1;
        Ok(())
    }
}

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

//! Decodes a protobuf PartialObjectMetadataList item by item, as its bytes arrive.
//!
//! A list from the API server's cache is not paged, so one response can be too large to buffer.
//! This file splits the stream into fields, and prost decodes each. The response is laid out like
//! this:
//!
//! ```text
//! "k8s\0"
//! field 1: TypeMeta
//! field 2: the list
//!     field 1: ListMeta, with the continue token
//!     field 2: one item; repeated for each object
//! ```

use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use prost::Message;

use crate::api::{
    Depth, GracePeriod, Labels, Name, Obj, Object, OwnerRef, Resource, Time, digest_of_annotation,
    release,
};
use crate::model::KEPT;

const MAGIC: &[u8] = b"k8s\0";
const LENGTH_DELIMITED: u64 = 2;
/// Far above etcd's limit for an object.
const LARGEST_FIELD: usize = 64 << 20;

// Field numbers are those of k8s.io/apimachinery. `Bytes` fields borrow from the buffer and cost no
// copy.

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = "3")]
    continue_token: String,
}

#[derive(Message)]
struct Item {
    #[prost(message, optional, tag = "1")]
    metadata: Option<ObjectMeta>,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(bytes = "bytes", tag = "1")]
    name: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    namespace: Bytes,
    #[prost(bytes = "bytes", tag = "5")]
    uid: Bytes,
    #[prost(bytes = "bytes", tag = "6")]
    resource_version: Bytes,
    #[prost(message, optional, tag = "8")]
    created: Option<Timestamp>,
    #[prost(message, optional, tag = "9")]
    deletion: Option<Timestamp>,
    #[prost(int64, optional, tag = "10")]
    grace_seconds: Option<i64>,
    #[prost(message, repeated, tag = "11")]
    labels: Vec<Pair>,
    #[prost(bytes = "bytes", repeated, tag = "12")]
    annotations: Vec<Bytes>,
    #[prost(message, repeated, tag = "13")]
    owners: Vec<Reference>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
    #[prost(bytes = "bytes", repeated, tag = "17")]
    managed_fields: Vec<Bytes>,
}

#[derive(Message)]
struct Timestamp {
    #[prost(int64, optional, tag = "1")]
    seconds: Option<i64>,
}

#[derive(Message)]
struct Pair {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

#[derive(Message)]
struct Reference {
    #[prost(bytes = "bytes", tag = "1")]
    kind: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    name: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    uid: Bytes,
    #[prost(bytes = "bytes", tag = "5")]
    api_version: Bytes,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    block_owner_deletion: Option<bool>,
}

#[derive(Message)]
struct ManagedFieldsEntry {
    #[prost(string, tag = "1")]
    manager: String,
    #[prost(message, optional, tag = "4")]
    time: Option<Timestamp>,
    #[prost(message, optional, tag = "7")]
    fields: Option<Raw>,
    #[prost(string, tag = "8")]
    subresource: String,
}

#[derive(Message)]
struct Raw {
    #[prost(bytes = "bytes", tag = "1")]
    json: Bytes,
}

/// The bytes are not a complete and valid list.
#[derive(Debug, PartialEq, Eq)]
pub struct Garbled;

#[derive(Clone, Copy, PartialEq, Eq)]
enum DecoderPosition {
    /// Before the four bytes that start every response.
    Magic,
    /// Among the outer fields, before the list.
    Envelope,
    /// Inside the list, with this many bytes of it to come.
    List(usize),
    Done,
}

/// Decodes one response. Give it each chunk with `feed`, and then call `finish`.
pub struct ListDecoder<'a> {
    resource: &'a Arc<Resource>,
    depth: Depth,
    buffer: BytesMut,
    place: DecoderPosition,
    continue_token: String,
}

impl<'a> ListDecoder<'a> {
    pub fn new(resource: &'a Arc<Resource>, depth: Depth) -> Self {
        Self {
            resource,
            depth,
            buffer: BytesMut::new(),
            place: DecoderPosition::Magic,
            continue_token: String::new(),
        }
    }

    /// Adds to `objects` the items that this chunk completes.
    pub fn feed(&mut self, chunk: &[u8], objects: &mut Vec<Obj>) -> Result<(), Garbled> {
        self.buffer.extend_from_slice(chunk);
        while self.step(objects)? {}
        Ok(())
    }

    /// The token for the next page, or an error if the list did not reach its stated end.
    pub fn finish(self) -> Result<String, Garbled> {
        if self.place == DecoderPosition::Done {
            Ok(self.continue_token)
        } else {
            Err(Garbled)
        }
    }

    /// Decodes the next part of the buffer. Returns false when more bytes are needed, or the list
    /// has ended.
    fn step(&mut self, objects: &mut Vec<Obj>) -> Result<bool, Garbled> {
        match self.place {
            DecoderPosition::Done => self.buffer.clear(),
            DecoderPosition::List(0) => self.place = DecoderPosition::Done,
            DecoderPosition::Magic if self.buffer.len() < MAGIC.len() => return Ok(false),
            DecoderPosition::Magic if self.buffer.split_to(MAGIC.len()) == MAGIC => {
                self.place = DecoderPosition::Envelope
            }
            DecoderPosition::Magic => return Err(Garbled),
            DecoderPosition::Envelope | DecoderPosition::List(_) => return self.field(objects),
        }
        Ok(self.place != DecoderPosition::Done)
    }

    /// Decodes one field, or enters the list. Returns false when more bytes are needed.
    fn field(&mut self, objects: &mut Vec<Obj>) -> Result<bool, Garbled> {
        let Some((number, header, length)) = field_header(&self.buffer)? else {
            return Ok(false);
        };
        if (self.place, number) == (DecoderPosition::Envelope, 2) {
            self.buffer.advance(header);
            self.place = DecoderPosition::List(length);
            return Ok(true);
        }
        if length > LARGEST_FIELD {
            return Err(Garbled);
        }
        if self.buffer.len() < header + length {
            return Ok(false);
        }
        self.buffer.advance(header);
        let bytes = self.buffer.split_to(length).freeze();
        match (self.place, number) {
            (DecoderPosition::Envelope, 1)
                if decode::<TypeMeta>(bytes.clone())?.kind != "PartialObjectMetadataList" =>
            {
                return Err(Garbled);
            }
            (DecoderPosition::List(_), 1) => {
                self.continue_token = decode::<ListMeta>(bytes)?.continue_token
            }
            (DecoderPosition::List(_), 2) => objects.push(
                self.object(decode::<Item>(bytes)?.metadata.ok_or(Garbled)?)?
                    .into(),
            ),
            _ => {}
        }
        if let DecoderPosition::List(left) = self.place {
            self.place = DecoderPosition::List(left.checked_sub(header + length).ok_or(Garbled)?);
        }
        Ok(true)
    }

    fn object(&self, meta: ObjectMeta) -> Result<Object, Garbled> {
        let name = text(&meta.name)?;
        let namespace = Some(text(&meta.namespace)?);
        let mut object = match text(&meta.uid)? {
            _ if name.is_empty() => return Err(Garbled),
            "" => Object::named(self.resource, namespace, name),
            uid => Object {
                uid: uid.into(),
                ..Object::blank(self.resource, namespace, name)
            },
        };
        object.depth = self.depth;
        object.resource_version = text(&meta.resource_version)?.into();
        object.created = time(meta.created);
        object.deletion = time(meta.deletion);
        object.grace_period = meta.grace_seconds.and_then(GracePeriod::of_seconds);
        object.finalizers = meta.finalizers.into_iter().map(Name::from).collect();
        if !meta.owners.is_empty() {
            object.owners = meta.owners.iter().map(owner).collect::<Result<_, _>>()?;
        }
        let labels = meta
            .labels
            .iter()
            .map(|pair| Ok((text(&pair.key)?, text(&pair.value)?)));
        object.labels = Labels::new(labels.collect::<Result<Vec<_>, _>>()?);
        // Annotations and managedFields are most of the bytes. A sweep (a list of every type) reads
        // from the cache, and needs only the marks among them: an object that matters is read
        // again.
        let mut annotations = Vec::new();
        for pair in meta.annotations {
            let pair = decode::<Pair>(pair)?;
            let key = text(&pair.key)?;
            if release::is_mark(key) || (self.depth > Depth::Cached && KEPT.keeps_annotation(key)) {
                annotations.push((key.into(), text(&pair.value)?.to_owned()));
            } else if let Some(digest) = text(&pair.value)
                .ok()
                .and_then(|value| digest_of_annotation(key, value))
            {
                annotations.push((key.into(), digest));
            }
        }
        object.annotations = annotations.into();
        if self.depth > Depth::Cached {
            object.managed_fields = meta
                .managed_fields
                .into_iter()
                .map(managed_fields)
                .collect::<Result<_, _>>()?;
        }
        Ok(object)
    }
}

/// A field's number, the size of its header and the size of its content; `None` while the header is
/// incomplete.
fn field_header(buffer: &[u8]) -> Result<Option<(u64, usize, usize)>, Garbled> {
    const LONGEST_HEADER: usize = 20;
    let mut rest = buffer;
    let mut varint = || prost::encoding::decode_varint(&mut rest).ok();
    let Some((key, length)) = varint().and_then(|key| Some((key, varint()?))) else {
        return if buffer.len() < LONGEST_HEADER {
            Ok(None)
        } else {
            Err(Garbled)
        };
    };
    if key & 7 != LENGTH_DELIMITED {
        return Err(Garbled);
    }
    Ok(Some((
        key >> 3,
        buffer.len() - rest.len(),
        usize::try_from(length).map_err(|_| Garbled)?,
    )))
}

fn decode<M: Message + Default>(bytes: Bytes) -> Result<M, Garbled> {
    M::decode(bytes).map_err(|_| Garbled)
}

fn text(bytes: &Bytes) -> Result<&str, Garbled> {
    std::str::from_utf8(bytes).map_err(|_| Garbled)
}

fn time(timestamp: Option<Timestamp>) -> Option<Time> {
    timestamp?.seconds.map(Time::from_unix)
}

fn owner(reference: &Reference) -> Result<OwnerRef, Garbled> {
    Ok(OwnerRef {
        api_version: text(&reference.api_version)?.into(),
        kind: text(&reference.kind)?.into(),
        name: text(&reference.name)?.into(),
        uid: text(&reference.uid)?.into(),
        controller: reference.controller,
        block_owner_deletion: reference.block_owner_deletion,
    })
}

fn managed_fields(entry: Bytes) -> Result<crate::api::ManagedFields, Garbled> {
    let entry = decode::<ManagedFieldsEntry>(entry)?;
    let fields = entry
        .fields
        .and_then(|raw| serde_json::from_slice(&raw.json).ok())
        .unwrap_or_default();
    Ok(crate::api::ManagedFields::new(
        &entry.manager,
        &entry.subresource,
        time(entry.time),
        &fields,
    ))
}

/// For the fuzzer: a response must decode alike, however the network splits it.
#[cfg(any(test, feature = "fuzz"))]
pub fn decode_in_any_chunks(bytes: &[u8]) -> anyhow::Result<()> {
    let resource = Arc::new(Resource::guessed("v1", "Pod", true));
    let [split, whole] = [3, usize::MAX].map(|size| {
        let mut decoder = ListDecoder::new(&resource, Depth::Metadata);
        let mut objects = Vec::new();
        let fed = bytes
            .chunks(size)
            .try_for_each(|chunk| decoder.feed(chunk, &mut objects));
        fed.and_then(|()| Ok((objects, decoder.finish()?)))
    });
    assert!(split == whole);
    whole
        .map(drop)
        .map_err(|Garbled| anyhow::anyhow!("garbled"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn field(number: u8, content: &[u8]) -> Vec<u8> {
        let mut bytes = vec![number << 3 | 2];
        prost::encoding::encode_varint(content.len() as u64, &mut bytes);
        [bytes, content.to_vec()].concat()
    }

    fn list() -> Vec<u8> {
        let item = |name: &str| {
            field(
                2,
                &field(
                    1,
                    &[field(1, name.as_bytes()), field(14, &[b'f'; 200])].concat(),
                ),
            )
        };
        let list = [field(1, &field(3, b"next")), item("a"), item("b")].concat();
        [
            MAGIC.to_vec(),
            field(1, &field(2, b"PartialObjectMetadataList")),
            field(2, &list),
        ]
        .concat()
    }

    fn read(bytes: &[u8], chunk: usize) -> Result<(Vec<Name>, String), Garbled> {
        let resource = Arc::new(Resource::guessed("v1", "Pod", true));
        let mut decoder = ListDecoder::new(&resource, Depth::Metadata);
        let mut objects = Vec::new();
        bytes
            .chunks(chunk)
            .try_for_each(|chunk| decoder.feed(chunk, &mut objects))?;
        Ok((
            objects
                .into_iter()
                .map(|object| object.name.clone())
                .collect(),
            decoder.finish()?,
        ))
    }

    #[test]
    fn any_chunking_gives_the_same_list() {
        for chunk in 1..list().len() {
            assert_eq!(
                read(&list(), chunk),
                Ok((vec!["a".into(), "b".into()], "next".into()))
            );
        }
    }

    #[test]
    fn a_cut_list_is_never_taken_for_a_shorter_one() {
        for length in 0..list().len() {
            assert_eq!(read(&list()[..length], 64), Err(Garbled), "{length}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn damage_reads_alike_in_any_chunking(
            place in 0..list().len(),
            byte: u8,
            chunk in 1..64_usize,
        ) {
            let mut bytes = list();
            bytes[place] = byte;
            prop_assert_eq!(read(&bytes, chunk), read(&bytes, bytes.len()));
        }
    }
}

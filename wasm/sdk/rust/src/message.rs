use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::abi::{self, Tag};
use crate::index::Index;
use crate::{host, Value};

/// The message that a filter is given.
///
/// Nothing is decoded until it is asked for. A change is a record in `edits`,
/// and the last record of a kind counts.
#[derive(Default)]
pub struct Message {
    /// Starts with the records that the router sent, `received` bytes of them.
    pub(crate) inbox: Rc<Vec<u8>>,
    pub(crate) received: usize,
    pub(crate) edits: Vec<u8>,
    /// For properties, and for annotations.
    pub(crate) indexes: RefCell<[Index; 2]>,

    pub(crate) body: OnceCell<Vec<u8>>,
    pub(crate) body_changed: bool,

    pub(crate) discarded: bool,
    pub(crate) parts: Vec<Message>,
}

impl Message {
    /// Makes a message for a test. Give it headers with the `set_` methods.
    pub fn new(body: impl Into<Vec<u8>>) -> Message {
        let mut message = Message::default();
        message.set_body(body);
        message
    }

    fn payloads(&self, tag: Tag) -> impl Iterator<Item = &[u8]> {
        abi::payloads(&self.inbox[..self.received], tag).chain(abi::payloads(&self.edits, tag))
    }

    pub(crate) fn last(&self, tag: Tag) -> Option<&[u8]> {
        self.payloads(tag).last()
    }

    /// The body, which is copied from the router on first use.
    pub fn body(&self) -> &[u8] {
        self.body.get_or_init(|| host::read_body(self.body_size()))
    }

    /// The length of the body, which costs no copy.
    pub fn body_size(&self) -> usize {
        self.body.get().map_or_else(|| self.number(Tag::BodySize).unwrap_or(0) as usize, Vec::len)
    }

    /// Replaces the body.
    pub fn set_body(&mut self, body: impl Into<Vec<u8>>) {
        self.body = OnceCell::from(body.into());
        self.body_changed = true;
    }

    /// Drops the message: the router acknowledges it, and sends it nowhere.
    #[doc(alias = "drop")]
    pub fn discard(&mut self) {
        self.discarded = true;
    }

    /// Splits the message. It returns a copy of the message as it now is, with
    /// another body. A message that has parts is replaced by them, in order.
    pub fn add_part(&mut self, body: impl Into<Vec<u8>>) -> &mut Message {
        let position = self.parts.len();
        self.parts.push(Message {
            inbox: self.inbox.clone(),
            received: self.received,
            edits: self.edits.clone(),
            indexes: RefCell::default(),
            body: OnceCell::from(body.into()),
            body_changed: true,
            discarded: false,
            parts: Vec::new(),
        });
        &mut self.parts[position]
    }

    /// What the router would pass on: the message, its parts or nothing. It is public for tests.
    pub fn results(&self) -> Vec<&Message> {
        let mut results = Vec::new();
        self.each_result(&mut |result| results.push(result));
        results
    }

    pub(crate) fn each_result<'a>(&'a self, visit: &mut impl FnMut(&'a Message)) {
        if self.parts.is_empty() && !self.discarded {
            visit(self);
        }
        for part in &self.parts {
            part.each_result(visit);
        }
    }

    /// The only destinations that get the message. It is empty if no filter has chosen.
    pub fn destinations(&self) -> Vec<String> {
        let mut payload = self.last(Tag::Destinations).unwrap_or_default();
        std::iter::from_fn(|| abi::cut_name(&mut payload)).map(abi::text).collect()
    }

    /// Sends the message only to the `to` blocks of these names. Naming none
    /// fails the message: use [`Message::discard`] for that.
    pub fn set_destinations(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        abi::push_with(&mut self.edits, Tag::Destinations, |out| {
            names.into_iter().for_each(|name| abi::push_name(out, name.as_ref()))
        });
    }

    /// A property, if it is there.
    pub fn property(&self, name: &str) -> Option<Value> {
        self.value(Tag::Property, name)
    }

    /// Lists the properties.
    pub fn property_names(&self) -> Vec<String> {
        self.names(Tag::Property)
    }

    /// Adds or replaces a property.
    pub fn set_property(&mut self, name: &str, value: impl Into<Value>) {
        self.set_value(Tag::Property, name, Some(value.into()));
    }

    /// Removes a property, if it is there.
    pub fn delete_property(&mut self, name: &str) {
        self.set_value(Tag::Property, name, None);
    }

    /// An AMQP message annotation, if it is there.
    pub fn annotation(&self, name: &str) -> Option<Value> {
        self.value(Tag::Annotation, name)
    }

    /// Lists the annotations.
    pub fn annotation_names(&self) -> Vec<String> {
        self.names(Tag::Annotation)
    }

    /// Adds or replaces an annotation.
    pub fn set_annotation(&mut self, name: &str, value: impl Into<Value>) {
        self.set_value(Tag::Annotation, name, Some(value.into()));
    }

    /// Removes an annotation, if it is there.
    pub fn delete_annotation(&mut self, name: &str) {
        self.set_value(Tag::Annotation, name, None);
    }

    /// Each name with its encoded value, which is empty where it was deleted.
    fn values(&self, tag: Tag) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.payloads(tag).filter_map(|mut payload| Some((abi::cut_name(&mut payload)?, payload)))
    }

    fn value(&self, tag: Tag, wanted: &str) -> Option<Value> {
        let index = &mut self.indexes.borrow_mut()[usize::from(matches!(tag, Tag::Annotation))];
        if let Some(values) = index.update(tag, &self.inbox[..self.received], &self.edits) {
            return Value::decode(values.get(wanted.as_bytes())?);
        }
        let (_, encoded) = self.values(tag).filter(|(name, _)| *name == wanted.as_bytes()).last()?;
        Value::decode(encoded)
    }

    fn names(&self, tag: Tag) -> Vec<String> {
        let mut latest = BTreeMap::new();
        latest.extend(self.values(tag));
        self.values(tag)
            .filter(|(name, _)| latest.remove(name).is_some_and(|encoded| !encoded.is_empty()))
            .map(|(name, _)| abi::text(name))
            .collect()
    }

    fn set_value(&mut self, tag: Tag, name: &str, value: Option<Value>) {
        abi::push_with(&mut self.edits, tag, |out| {
            abi::push_name(out, name);
            if let Some(value) = value {
                value.encode(out);
            }
        });
    }
}

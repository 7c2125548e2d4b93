use crate::abi::{self, Tag};
use crate::{host, Message};

/// What a body's bytes mean. The bodies of `Map`, `Stream` and `Value` are in the
/// router's JSON form of a value, such as `{"map":{"qty":3}}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Unstated,
    Bytes,
    Text,
    Map,
    Stream,
    Object,
    None,
    Value,
}

macro_rules! text_headers {
    ($($(#[$doc:meta])+ $tag:ident: $get:ident, $set:ident;)+) => {$(
        $(#[$doc])+
        pub fn $get(&self) -> String {
            self.text(Tag::$tag)
        }

        #[doc = concat!("Sets what [`Message::", stringify!($get), "`] reads.")]
        pub fn $set(&mut self, text: impl AsRef<str>) {
            abi::push(&mut self.edits, Tag::$tag, text.as_ref().as_bytes());
        }
    )+};
}

macro_rules! time_headers {
    ($($(#[$doc:meta])+ $tag:ident: $get:ident, $set:ident;)+) => {$(
        $(#[$doc])+
        pub fn $get(&self) -> Option<i64> {
            self.number(Tag::$tag).filter(|&milliseconds| milliseconds != 0)
        }

        #[doc = concat!("Sets what [`Message::", stringify!($get), "`] reads, or with `None` clears it.")]
        pub fn $set(&mut self, milliseconds: impl Into<Option<i64>>) {
            self.set_number(Tag::$tag, milliseconds.into().unwrap_or(0));
        }
    )+};
}

/// The headers. Text that is absent is empty, and times are in epoch milliseconds.
impl Message {
    text_headers! {
        /// The message ID, by which an `exactly_once` route knows a repeat.
        Id: id, set_id;
        /// JMSCorrelationID.
        CorrelationId: correlation_id, set_correlation_id;
        /// JMSType.
        Type: message_type, set_message_type;
        /// `queue://NAME`, `topic://NAME` or an address in the broker's own syntax.
        ReplyTo: reply_to, set_reply_to;
        /// JMSXUserID.
        UserId: user_id, set_user_id;
        /// The body's media type.
        ContentType: content_type, set_content_type;
        /// Empty unless the body is in an encoding that the router cannot undo.
        ContentEncoding: content_encoding, set_content_encoding;
    }

    time_headers! {
        /// When the message was sent.
        Timestamp: timestamp, set_timestamp;
        /// When the message's life ends.
        Expiration: expiration, set_expiration;
        /// The earliest that the message may be delivered.
        DeliveryTime: delivery_time, set_delivery_time;
    }

    /// The group ID, or the unit that a filter set.
    pub fn unit(&self) -> String {
        self.text(Tag::Unit)
    }

    /// Names the unit whose order the message keeps, and sets its group ID.
    ///
    /// When a message fails in a module that uses this, the router cannot know its
    /// unit, and so holds the whole route unless there is a `dead_letter`.
    pub fn set_unit(&mut self, unit: impl AsRef<str>) {
        host::declare_units();
        abi::push(&mut self.edits, Tag::Unit, unit.as_ref().as_bytes());
    }

    /// JMSXGroupSeq.
    pub fn group_seq(&self) -> u32 {
        self.number(Tag::GroupSeq).unwrap_or(0) as u32
    }

    /// Sets JMSXGroupSeq.
    pub fn set_group_seq(&mut self, sequence: u32) {
        self.set_number(Tag::GroupSeq, sequence.into());
    }

    /// JMSPriority, which is 4 if the producer stated none.
    pub fn priority(&self) -> u8 {
        self.number(Tag::Priority).unwrap_or(4) as u8
    }

    /// Sets JMSPriority. JMS uses 0 to 9, and AMQP allows up to 255.
    pub fn set_priority(&mut self, level: u8) {
        self.set_number(Tag::Priority, level.into());
    }

    /// The delivery mode.
    pub fn persistent(&self) -> bool {
        self.number(Tag::NonPersistent).unwrap_or(0) == 0
    }

    /// Sets the delivery mode.
    pub fn set_persistent(&mut self, persistent: bool) {
        self.set_number(Tag::NonPersistent, (!persistent).into());
    }

    /// Counts the earlier deliveries that the source knows of.
    pub fn redeliveries(&self) -> u32 {
        self.number(Tag::Redeliveries).unwrap_or(0) as u32
    }

    /// The kind of the body.
    pub fn kind(&self) -> Kind {
        use Kind::*;
        let number = self.number(Tag::BodyKind).unwrap_or(0) as usize;
        *[Unstated, Bytes, Text, Map, Stream, Object, None, Value].get(number).unwrap_or(&Unstated)
    }

    /// Sets the kind of the body. A body that does not fit its kind, such as text
    /// that is not UTF-8, fails the message.
    pub fn set_kind(&mut self, kind: Kind) {
        self.set_number(Tag::BodyKind, kind as i64);
    }

    fn text(&self, tag: Tag) -> String {
        self.last(tag).map(abi::text).unwrap_or_default()
    }

    pub(crate) fn number(&self, tag: Tag) -> Option<i64> {
        Some(i64::from_le_bytes(self.last(tag)?.try_into().ok()?))
    }

    fn set_number(&mut self, tag: Tag, number: i64) {
        abi::push(&mut self.edits, tag, &number.to_le_bytes());
    }
}

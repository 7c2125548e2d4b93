//! The numbers and the record format that the router and a filter share. A
//! message, and a filter's reply, is a run of records, with little-endian numbers:
//!
//! ```text
//! +--------+-----------+--------------------+
//! | tag u8 | size u32  | payload, size long |
//! +--------+-----------+--------------------+
//! ```

#[derive(Clone, Copy)]
#[cfg_attr(not(target_family = "wasm"), allow(dead_code))] // a test sends no reply
pub enum Tag {
    Id = 1,
    CorrelationId,
    Type,
    ReplyTo,
    Unit,
    UserId,
    ContentType,
    ContentEncoding,

    GroupSeq = 16,
    Priority,
    NonPersistent,
    Timestamp,
    Expiration,
    DeliveryTime,
    BodyKind,
    Redeliveries,
    BodySize,

    Property = 32,
    Annotation,
    Destinations,

    Body = 48,
    Emit,
    Drop,
    Fail,
}

/// A kind of JSON edit.
#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Set,
    Replace,
    Delete,
    Redact,
}

/// Appends a record whose payload `write` appends.
pub fn push_with(out: &mut Vec<u8>, tag: Tag, write: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(&[tag as u8, 0, 0, 0, 0]);
    let start = out.len();
    write(out);
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_le_bytes());
}

pub fn push(out: &mut Vec<u8>, tag: Tag, payload: &[u8]) {
    push_with(out, tag, |out| out.extend_from_slice(payload));
}

pub fn push_name(out: &mut Vec<u8>, name: &str) {
    out.extend_from_slice(&(name.len() as u32).to_le_bytes());
    out.extend_from_slice(name.as_bytes());
}

/// Takes the first name off a payload, if it is whole.
pub fn cut_name<'a>(payload: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (size, rest) = payload.split_first_chunk()?;
    let (name, rest) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
    *payload = rest;
    Some(name)
}

/// The payloads of one kind of record, in order.
pub fn payloads(mut records: &[u8], wanted: Tag) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || loop {
        let (&tag, rest) = records.split_first()?;
        records = rest;
        let payload = cut_name(&mut records)?;
        if tag == wanted as u8 {
            return Some(payload);
        }
    })
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

//! Finds the pieces of a document that is known to be valid JSON.

use std::ops::Range;

/// A member of an object or an item of an array, by its offsets in the document.
pub struct Member {
    /// With its quotes. An item has an empty key, where its value starts.
    pub key: Range<usize>,
    pub value: Range<usize>,
}

/// What the value at `doc[at]` contains, if anything.
pub fn members(doc: &[u8], at: usize) -> impl Iterator<Item = Member> + '_ {
    let opening = doc[at];
    let mut at = skip_space(doc, at + 1);
    std::iter::from_fn(move || {
        if !matches!(opening, b'{' | b'[') || matches!(doc[at], b'}' | b']') {
            return None;
        }
        let mut key = at..at;
        if opening == b'{' {
            key.end = skip_string(doc, at);
            at = skip_space(doc, skip_space(doc, key.end) + 1);
        }
        let value = at..skip_value(doc, at);
        at = skip_space(doc, value.end);
        if doc[at] == b',' {
            at = skip_space(doc, at + 1);
        }
        Some(Member { key, value })
    })
}

pub fn skip_space(doc: &[u8], at: usize) -> usize {
    at + doc[at..].iter().take_while(|byte| b" \t\r\n".contains(byte)).count()
}

fn skip_string(doc: &[u8], mut at: usize) -> usize {
    at += 1;
    while doc[at] != b'"' {
        at += if doc[at] == b'\\' { 2 } else { 1 };
    }
    at + 1
}

pub fn skip_value(doc: &[u8], mut at: usize) -> usize {
    if !matches!(doc[at], b'"' | b'{' | b'[') {
        return at + doc[at..].iter().take_while(|&&byte| byte > b' ' && !b",}]".contains(&byte)).count();
    }
    let mut depth = 0;
    loop {
        match doc[at] {
            b'"' => at = skip_string(doc, at) - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return at;
        }
    }
}

/// The content of a string. Half of a surrogate pair becomes U+FFFD.
pub fn unquote(quoted: &str) -> String {
    let mut rest = &quoted[1..quoted.len() - 1];
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escaped)) = rest.split_once('\\') {
        text.push_str(plain);
        if escaped.starts_with('u') {
            rest = &rest[plain.len()..];
            let units = std::iter::from_fn(|| {
                let (digits, after) = rest.strip_prefix("\\u")?.split_at(4);
                rest = after;
                u16::from_str_radix(digits, 16).ok()
            });
            text.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        text.push(match escaped.as_bytes()[0] {
            b'b' => '\x08',
            b'f' => '\x0c',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            itself => itself.into(),
        });
        rest = &escaped[1..];
    }
    text + rest
}

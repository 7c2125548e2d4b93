use std::fmt;

use crate::abi::Operation;
use crate::{host, scan, Message, Result};

/// The text of one valid JSON value, such as `"EU"`, `42` or `{"a":1}`. Strings,
/// numbers, booleans and vectors of them turn into one with `into`.
///
/// A path is keys or array indexes joined by dots, such as `items.0.sku`. In a
/// path that edits, a step `*` is every member or item. A backslash makes a dot,
/// or any of `* # [ ] ? |`, part of a key. The router follows paths natively.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(pub(crate) String);

/// Says what is wrong with a path for [`Message::json`], if anything. Use it on a
/// config, so that a mistake shows at the start.
pub fn check_read_path(path: &str) -> Result {
    get(Some(b"{}"), path).map(drop)
}

/// [`check_read_path`] for a path that edits.
pub fn check_edit_path(path: &str) -> Result {
    host::json_edit(Operation::Replace, Some(b"{}"), path, "null").map(drop)
}

fn get(doc: Option<&[u8]>, path: &str) -> Result<Option<Json>> {
    let Some(found) = host::json_get(doc, path)? else { return Ok(None) };
    Ok(Some(Json(String::from_utf8(found).map_err(|_| format!("the JSON at {path:?} is not UTF-8"))?)))
}

/// The body as JSON.
impl Message {
    /// The first value at a path in the body, which is not copied. It checks the
    /// value that it finds. If it finds none it checks the whole body, so a body
    /// that is not JSON gives an error and never `None`.
    pub fn json(&self, path: &str) -> Result<Option<Json>> {
        get(self.document(), path)
    }

    /// Puts a value at a path in the body, adding the member and any objects that
    /// are missing on the way to it. The rest of the body keeps its bytes.
    pub fn set_json(&mut self, path: &str, value: impl Into<Json>) -> Result {
        self.edit(Operation::Set, path, &value.into().0)
    }

    /// Puts a value in the place of every match, and adds nothing.
    pub fn replace_json(&mut self, path: &str, value: impl Into<Json>) -> Result {
        self.edit(Operation::Replace, path, &value.into().0)
    }

    /// Removes every match from the body.
    pub fn delete_json(&mut self, path: &str) -> Result {
        self.edit(Operation::Delete, path, "")
    }

    /// [`replace_json`](Self::replace_json), or with no mask [`delete_json`](Self::delete_json), for what
    /// must not be missed. A key matches in any case, and in each item of an array that it meets.
    /// A `*` or `0` also takes a value that is no array for the only item of one. A body
    /// that is neither an object nor an array is an error.
    pub fn redact_json(&mut self, path: &str, mask: Option<Json>) -> Result {
        self.edit(Operation::Redact, path, mask.as_ref().map_or("", Json::raw))
    }

    fn edit(&mut self, operation: Operation, path: &str, value: &str) -> Result {
        if let Some(edited) = host::json_edit(operation, self.document(), path, value)? {
            self.set_body(edited);
        }
        Ok(())
    }

    /// `None` stands for the body as the router holds it.
    fn document(&self) -> Option<&[u8]> {
        self.body_changed.then(|| self.body())
    }
}

impl Json {
    /// Checks JSON text.
    pub fn parse(text: &str) -> Result<Json> {
        get(Some(text.as_bytes()), "")?.ok_or_else(|| "the text is not valid JSON".into())
    }

    /// JSON's `null`.
    pub fn null() -> Json {
        Json("null".into())
    }

    /// The first value at a path within this one.
    pub fn get(&self, path: &str) -> Result<Option<Json>> {
        get(Some(self.0.as_bytes()), path)
    }

    /// The JSON text, with a string's quotes.
    pub fn raw(&self) -> &str {
        &self.0
    }

    /// The content of a string, and the JSON text of anything else.
    pub fn text(&self) -> String {
        if self.is_string() {
            scan::unquote(&self.0)
        } else {
            self.0.clone()
        }
    }

    /// Whether it is a string.
    pub fn is_string(&self) -> bool {
        self.0.starts_with('"')
    }

    /// Whether it is a number.
    pub fn is_number(&self) -> bool {
        self.0.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    }

    /// Whether it is `null`.
    pub fn is_null(&self) -> bool {
        self.0 == "null"
    }

    /// Reads a number that is written as an integer.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// Reads a number.
    pub fn as_f64(&self) -> Option<f64> {
        self.0.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Reads `true` or `false`.
    pub fn as_bool(&self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// The items, if it is an array.
    pub fn items(&self) -> Option<impl Iterator<Item = Json> + '_> {
        Some(self.contents('[')?.map(|(_, value)| value))
    }

    /// The keys and values in their order, if it is an object.
    pub fn members(&self) -> Option<impl Iterator<Item = (String, Json)> + '_> {
        Some(self.contents('{')?.map(|(key, value)| (scan::unquote(key), value)))
    }

    fn contents(&self, opening: char) -> Option<impl Iterator<Item = (&str, Json)>> {
        let text = self.0.starts_with(opening).then_some(&self.0)?;
        Some(scan::members(text.as_bytes(), 0).map(|member| (&text[member.key], Json(text[member.value].into()))))
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(out)
    }
}

/// So that JSON can be a body.
impl From<Json> for Vec<u8> {
    fn from(json: Json) -> Vec<u8> {
        json.0.into_bytes()
    }
}

/// Makes a JSON string. To take text as JSON, use [`Json::parse`].
impl From<&str> for Json {
    fn from(text: &str) -> Json {
        let mut quoted = String::from('"');
        for next in text.chars() {
            match next {
                '"' | '\\' => quoted.extend(['\\', next]),
                '\0'..='\x1f' => quoted += &format!("\\u{:04x}", next as u32),
                _ => quoted.push(next),
            }
        }
        Json(quoted + "\"")
    }
}

impl From<String> for Json {
    fn from(text: String) -> Json {
        text.as_str().into()
    }
}

/// JSON has no infinity or NaN, so those become `null`.
impl From<f64> for Json {
    fn from(number: f64) -> Json {
        if number.is_finite() {
            Json(format!("{number:?}"))
        } else {
            Json::null()
        }
    }
}

impl<Item: Into<Json>> From<Vec<Item>> for Json {
    fn from(items: Vec<Item>) -> Json {
        let items: Vec<String> = items.into_iter().map(|item| item.into().0).collect();
        Json(format!("[{}]", items.join(",")))
    }
}

macro_rules! spelt_as_in_rust {
    ($($from:ty),+) => {$(
        impl From<$from> for Json {
            fn from(value: $from) -> Json {
                Json(value.to_string())
            }
        }
    )+};
}

spelt_as_in_rust!(bool, i32, i64, u32, u64, usize);

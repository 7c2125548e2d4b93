use crate::{Json, Result};

/// The `config` of a filter block. Once the filter is made, a key that it never
/// asked for is an error, so that a misspelt one is not ignored.
pub struct Config {
    settings: Vec<Setting>,
}

struct Setting {
    key: String,
    value: Json,
    asked_for: bool,
}

impl Config {
    pub(crate) fn parse(text: &str) -> Result<Config> {
        let object = Json::parse(text)?;
        let members = object.members().ok_or("config must be a JSON object")?;
        Ok(Config { settings: members.map(|(key, value)| Setting { key, value, asked_for: false }).collect() })
    }

    /// Reads a key, which may be absent or null. A value of another type is an error.
    pub fn get<T: FromJson>(&mut self, key: &str) -> Result<Option<T>> {
        let mut last = None;
        for setting in self.settings.iter_mut().filter(|setting| setting.key == key) {
            setting.asked_for = true;
            last = Some(&setting.value);
        }
        let Some(value) = last.filter(|value| !value.is_null()) else { return Ok(None) };
        match T::from_json(value) {
            None => Err(format!("config: {key:?} has {value:.60} where {} belongs", T::describe()).into()),
            read => Ok(read),
        }
    }

    /// Reads a key that must be there.
    pub fn require<T: FromJson>(&mut self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| format!("config needs {key:?}, {}", T::describe()).into())
    }

    pub(crate) fn finish(self) -> Result {
        match self.settings.iter().find(|setting| !setting.asked_for) {
            Some(setting) => Err(format!("config: unknown field {:?}", setting.key).into()),
            None => Ok(()),
        }
    }
}

/// A type that a [`Config`] can give.
pub trait FromJson: Sized {
    /// Names the type in an error, as in "a string".
    fn describe() -> String;
    /// Reads the value, if it is of this type.
    fn from_json(json: &Json) -> Option<Self>;
}

macro_rules! readers {
    ($($target:ty, $description:literal, $read:expr;)+) => {$(
        impl FromJson for $target {
            fn describe() -> String {
                $description.into()
            }

            fn from_json(json: &Json) -> Option<Self> {
                $read(json)
            }
        }
    )+};
}

readers! {
    String, "a string", |json: &Json| json.is_string().then(|| json.text());
    bool, "a boolean", Json::as_bool;
    i64, "an integer", Json::as_i64;
    usize, "a count", |json: &Json| json.raw().parse().ok();
    f64, "a number", Json::as_f64;
    Json, "any value", |json: &Json| Some(json.clone());
}

impl<Item: FromJson> FromJson for Vec<Item> {
    fn describe() -> String {
        format!("a list (each item {})", Item::describe())
    }

    fn from_json(json: &Json) -> Option<Self> {
        json.items()?.map(|item| Item::from_json(&item)).collect()
    }
}

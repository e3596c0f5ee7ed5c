//! Reads the fields of a JSON object as `serde`'s derived code would, with errors that have a
//! place.

use super::json::Json;
use crate::Error;
use serde::de::DeserializeOwned;
use wavejit_ir::Cell;

/// The fields of an object by name, or of a list by position.
pub struct Fields<'a> {
    json: Json<'a>,
    what: &'static str,
    /// How many fields have been asked for, which is the position of the next in a list.
    asked: usize,
    /// The field that was found last.
    pub last: Json<'a>,
}

impl<'a> Fields<'a> {
    pub fn new(json: Json<'a>, what: &'static str) -> Result<Self, Error> {
        if !json.text().starts_with(['{', '[']) {
            return Err(json.error(format!("{what} must be an object")));
        }
        Ok(Self {
            json,
            what,
            asked: 0,
            last: json,
        })
    }

    pub fn optional(&mut self, key: &str) -> Result<Option<Json<'a>>, Error> {
        let position = self.asked;
        self.asked += 1;

        let mut found = self.json.list().and_then(|mut list| list.nth(position));
        for (name, value) in self.json.object().into_iter().flatten() {
            if !name.is(key) {
                continue;
            }
            if found.is_some() {
                return Err(name.error(format!("`{key}` is given twice")));
            }
            found = Some(value);
        }

        if let Some(found) = found {
            self.last = found;
        }
        Ok(found)
    }

    pub fn required(&mut self, key: &str) -> Result<Json<'a>, Error> {
        self.optional(key)?.ok_or_else(|| {
            self.json
                .error(format!("{} lacks the field `{key}`", self.what))
        })
    }

    pub fn read<T: DeserializeOwned>(&mut self, key: &str, expected: &str) -> Result<T, Error> {
        let json = self.required(key)?;
        json.read()
            .ok_or_else(|| json.error(format!("`{key}` must be {expected}")))
    }

    pub fn string(&mut self, key: &str) -> Result<String, Error> {
        self.read(key, "a string")
    }

    pub fn u32(&mut self, key: &str) -> Result<u32, Error> {
        self.read(key, "an integer from 0 to 2^32 - 1")
    }

    pub fn dim(&mut self) -> Result<u8, Error> {
        let json = self.required("dim")?;
        json.read()
            .filter(|&dim| dim < 3)
            .ok_or_else(|| json.error("`dim` must be 0, 1 or 2"))
    }

    pub fn cell(&mut self) -> Result<Cell, Error> {
        self.one_of(
            "ty",
            [Cell::I32, Cell::U32, Cell::U64].map(|cell| (cell.name(), cell)),
        )
    }

    pub fn one_of<T: Copy, const N: usize>(
        &mut self,
        key: &str,
        choices: [(&str, T); N],
    ) -> Result<T, Error> {
        let json = self.required(key)?;

        // `{"word": null}` is another spelling of `"word"`.
        let mut word = json;
        if let Some(mut entries) = json.object()
            && let Some((name, value)) = entries.next()
            && value.text() == "null"
            && entries.next().is_none()
        {
            word = name;
        }

        for (spelling, meaning) in choices {
            if word.is(spelling) {
                return Ok(meaning);
            }
        }
        let spellings = choices.map(|(spelling, _)| spelling).join("\", \"");
        Err(json.error(format!("`{key}` must be one of \"{spellings}\"")))
    }

    /// Refuses a list with elements left over. An object may have unknown fields.
    pub fn finish(&self) -> Result<(), Error> {
        match self.json.list().and_then(|mut list| list.nth(self.asked)) {
            Some(extra) => Err(extra.error(format!("{} has too many elements", self.what))),
            None => Ok(()),
        }
    }
}

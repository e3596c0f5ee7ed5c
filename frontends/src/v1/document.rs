//! Reads and validates the document.
//!
//! The reference reads it with `serde`'s derived code, so the other spellings which that allows are read too:
//! a list in place of an object, `{"i32": null}` for `"i32"`, and a nested operation's number for its name.

use super::json::Json;
use crate::Error;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use std::ops::Range;
use wavejit_ir::limits::MAX_GROUP_BYTES;
use wavejit_ir::{ArrayId, Cell, Op, Order, Param, ParamKind, Query, Scope, Space, Sync};

/// Group memory, which is the kernel's only array.
const GROUP: Space = Space::Array(ArrayId(0));

/// The operations, in the reference's order.
const OPERATIONS: [&str; 23] = [
    "const",
    "global_id",
    "local_id",
    "workgroup_id",
    "lane_id",
    "wave_id",
    "wave_size",
    "add",
    "sub",
    "mul",
    "cmp_eq",
    "cmp_ne",
    "and",
    "kernarg_load",
    "load_global",
    "store_global",
    "load_group",
    "store_group",
    "barrier",
    "if",
    "while",
    "atomic_add",
    "ret",
];

/// An index into [`Document::registers`].
pub type Register = usize;

pub struct Document {
    pub name: String,
    pub params: Vec<Param>,
    pub group_bytes: u32,
    pub registers: Vec<String>,
    pub body: Vec<Statement>,
}

pub struct Statement {
    pub name: &'static str,
    pub span: Range<u32>,
    pub effect: Effect,
}

pub enum Effect {
    Const {
        dst: Register,
        cell: Cell,
        value: i64,
    },
    Query {
        dst: Register,
        query: Query,
    },
    Binary {
        dst: Register,
        op: Op,
        operands: [Register; 2],
        cell: Cell,
    },
    Kernarg {
        dst: Register,
        offset: u32,
        cell: Cell,
    },
    Load {
        dst: Register,
        space: Space,
        addr: Register,
        cell: Cell,
    },
    Store {
        space: Space,
        operands: [Register; 2],
        cell: Cell,
    },
    AtomicAdd {
        dst: Register,
        operands: [Register; 2],
        space: Space,
        sync: Sync,
    },
    If {
        cond: Register,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    While {
        cond: Register,
        body: Vec<Statement>,
    },
    Barrier,
    Ret,
}

pub fn read(root: Json) -> Result<Document, Error> {
    let mut fields = Fields::new(root, "an SFIR v1 document")?;
    for (key, value) in [
        ("schema", "softgpu-sfir-v1"),
        ("fidelity", "functional"),
        ("note", "not_gfx1201_isa_emulation"),
    ] {
        let found = fields.required(key)?;
        if !found.is(value) {
            return Err(found.error(format!("`{key}` must be \"{value}\"")));
        }
    }
    let name = fields.string("name")?;
    fields.string("source_provenance")?;
    let params = match fields.optional("kernarg_layout")? {
        Some(layout) => list(layout, "kernarg_layout")?
            .map(param)
            .collect::<Result<_, _>>()?,
        None => Vec::new(),
    };
    let group_bytes = fields.optional("group_bytes")?.map_or(Ok(0), |json| {
        let bytes = json.read().filter(|&bytes| bytes <= MAX_GROUP_BYTES);
        bytes.ok_or_else(|| {
            json.error(format!(
                "`group_bytes` must be an integer from 0 to {MAX_GROUP_BYTES}"
            ))
        })
    })?;
    let mut reader = Reader::default();
    let body_json = fields.required("body")?;
    let body = reader.body(body_json, "body", false)?;
    if !matches!(
        body.last(),
        Some(Statement {
            effect: Effect::Ret,
            ..
        })
    ) {
        let last = list(body_json, "body")?.last().unwrap_or(body_json);
        return Err(last.error(r#"the body must end with {"op": "ret"}"#));
    }
    fields.finish()?;
    Ok(Document {
        name,
        params,
        group_bytes,
        registers: reader.names,
        body,
    })
}

fn param(json: Json) -> Result<Param, Error> {
    let mut fields = Fields::new(json, "an entry of `kernarg_layout`")?;
    let (name, offset, size) = (
        fields.string("name")?,
        fields.u32("offset")?,
        fields.u32("size")?,
    );
    let kind = match &*fields.string("kind")? {
        "global_ptr" if size == 8 => ParamKind::Buffer(None),
        kind => ParamKind::Bytes(
            Cell::ALL
                .into_iter()
                .find(|cell| cell.name() == kind && cell.size() == size),
        ),
    };
    fields.finish().map(|()| Param {
        name,
        offset,
        size,
        kind,
    })
}

fn list<'a>(json: Json<'a>, key: &str) -> Result<impl Iterator<Item = Json<'a>> + use<'a>, Error> {
    json.list()
        .ok_or_else(|| json.error(format!("`{key}` must be a list")))
}

#[derive(Default)]
struct Reader {
    registers: FxHashMap<String, Register>,
    names: Vec<String>,
}

impl Reader {
    fn body(&mut self, json: Json, key: &str, nested: bool) -> Result<Vec<Statement>, Error> {
        list(json, key)?
            .map(|json| self.statement(json, nested))
            .collect()
    }

    fn register(&mut self, fields: &mut Fields, key: &str) -> Result<Register, Error> {
        Ok(*self
            .registers
            .entry(fields.string(key)?)
            .or_insert_with_key(|name| {
                self.names.push(name.clone());
                self.names.len() - 1
            }))
    }

    /// Fields are asked for in the order that a list gives them in.
    fn statement(&mut self, json: Json, nested: bool) -> Result<Statement, Error> {
        let f = &mut Fields::new(json, "an operation")?;
        let tag = f.required("op")?;
        let by_number = || OPERATIONS.get(tag.read::<usize>().filter(|_| nested)?);
        let Some(&name) = OPERATIONS
            .iter()
            .find(|name| tag.is(name))
            .or_else(by_number)
        else {
            return Err(tag.error(format!(
                "unknown operation; SFIR v1 has {}",
                OPERATIONS.join(", ")
            )));
        };
        let space = if name.ends_with("_group") {
            GROUP
        } else {
            Space::Global
        };
        let mut register = |f: &mut Fields, key| self.register(f, key);
        let mut span = json.span();
        let effect = match name {
            "const" => Effect::Const {
                dst: register(f, "dst")?,
                cell: f.cell()?,
                value: f.read("value", "an integer from -2^63 to 2^63 - 1")?,
            },
            "global_id" => Effect::Query {
                dst: register(f, "dst")?,
                query: Query::GlobalId(f.dim()?),
            },
            "local_id" => Effect::Query {
                dst: register(f, "dst")?,
                query: Query::LocalId(f.dim()?),
            },
            "workgroup_id" => Effect::Query {
                dst: register(f, "dst")?,
                query: Query::WorkgroupId(f.dim()?),
            },
            "lane_id" => Effect::Query {
                dst: register(f, "dst")?,
                query: Query::LaneId,
            },
            "wave_id" => Effect::Query {
                dst: register(f, "dst")?,
                query: Query::WaveId,
            },
            "wave_size" => Effect::Query {
                dst: register(f, "dst")?,
                query: Query::WaveSize,
            },
            "kernarg_load" => Effect::Kernarg {
                dst: register(f, "dst")?,
                offset: f.u32("offset")?,
                cell: f.cell()?,
            },
            "load_global" | "load_group" => Effect::Load {
                dst: register(f, "dst")?,
                space,
                addr: register(f, "addr")?,
                cell: f.cell()?,
            },
            "store_global" | "store_group" => Effect::Store {
                space,
                operands: [register(f, "addr")?, register(f, "src")?],
                cell: f.cell()?,
            },
            "atomic_add" => Effect::AtomicAdd {
                dst: register(f, "dst")?,
                operands: [register(f, "addr")?, register(f, "src")?],
                space: f.one_of("space", [("global", Space::Global), ("group", GROUP)])?,
                sync: Sync {
                    scope: f.one_of(
                        "scope",
                        [("workgroup", Scope::Workgroup), ("device", Scope::Device)],
                    )?,
                    order: f.one_of(
                        "order",
                        [("relaxed", Order::Relaxed), ("acq_rel", Order::AcqRel)],
                    )?,
                },
            },
            "if" | "while" => {
                let cond = register(f, "cond")?;
                span = f.last.span();
                let key = if name == "if" { "then_body" } else { "body" };
                let body = self.body(f.required(key)?, key, true)?;
                if name == "while" {
                    Effect::While { cond, body }
                } else {
                    let otherwise = f
                        .optional("else_body")?
                        .map(|json| self.body(json, "else_body", true));
                    Effect::If {
                        cond,
                        then: body,
                        otherwise: otherwise.transpose()?.unwrap_or_default(),
                    }
                }
            }
            "barrier" if nested => {
                return Err(json
                    .error("SFIR v1 allows no `barrier` inside `if` or `while`; SFIR text does"));
            }
            "barrier" => Effect::Barrier,
            "ret" => Effect::Ret,
            _ => {
                let op = match name {
                    "add" => Op::Add,
                    "sub" => Op::Sub,
                    "mul" => Op::Mul,
                    "and" => Op::And,
                    "cmp_eq" => Op::Eq,
                    _ => Op::Ne,
                };
                let dst = register(f, "dst")?;
                Effect::Binary {
                    dst,
                    op,
                    operands: [register(f, "lhs")?, register(f, "rhs")?],
                    cell: f.cell()?,
                }
            }
        };
        f.finish().map(|()| Statement { name, span, effect })
    }
}

/// The fields of an object by name, or of a list by position.
struct Fields<'a> {
    json: Json<'a>,
    what: &'static str,
    asked: usize,
    /// The field that was found last.
    last: Json<'a>,
}

impl<'a> Fields<'a> {
    fn new(json: Json<'a>, what: &'static str) -> Result<Self, Error> {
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

    fn optional(&mut self, key: &str) -> Result<Option<Json<'a>>, Error> {
        self.asked += 1;
        let mut named = self
            .json
            .object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| name.is(key));
        let found = named
            .next()
            .map(|(_, value)| value)
            .or_else(|| self.json.list()?.nth(self.asked - 1));
        self.last = found.unwrap_or(self.last);
        named.next().map_or(Ok(found), |(again, _)| {
            Err(again.error(format!("`{key}` is given twice")))
        })
    }

    fn required(&mut self, key: &str) -> Result<Json<'a>, Error> {
        self.optional(key)?.ok_or_else(|| {
            self.json
                .error(format!("{} lacks the field `{key}`", self.what))
        })
    }

    fn read<T: DeserializeOwned>(&mut self, key: &str, expected: &str) -> Result<T, Error> {
        let json = self.required(key)?;
        json.read()
            .ok_or_else(|| json.error(format!("`{key}` must be {expected}")))
    }

    fn string(&mut self, key: &str) -> Result<String, Error> {
        self.read(key, "a string")
    }

    fn u32(&mut self, key: &str) -> Result<u32, Error> {
        self.read(key, "an integer from 0 to 2^32 - 1")
    }

    fn dim(&mut self) -> Result<u8, Error> {
        let json = self.required("dim")?;
        json.read()
            .filter(|&dim| dim < 3)
            .ok_or_else(|| json.error("`dim` must be 0, 1 or 2"))
    }

    fn cell(&mut self) -> Result<Cell, Error> {
        self.one_of(
            "ty",
            [Cell::I32, Cell::U32, Cell::U64].map(|cell| (cell.name(), cell)),
        )
    }

    fn one_of<T: Copy, const N: usize>(
        &mut self,
        key: &str,
        choices: [(&str, T); N],
    ) -> Result<T, Error> {
        let json = self.required(key)?;
        let word = match json
            .object()
            .map(|mut entries| (entries.next(), entries.next()))
        {
            Some((Some((word, value)), None)) if value.text() == "null" => word,
            _ => json,
        };
        choices
            .iter()
            .find(|choice| word.is(choice.0))
            .map(|choice| choice.1)
            .ok_or_else(|| {
                json.error(format!(
                    "`{key}` must be one of \"{}\"",
                    choices.map(|choice| choice.0).join("\", \"")
                ))
            })
    }

    fn finish(&self) -> Result<(), Error> {
        let extra = self
            .json
            .list()
            .and_then(|mut elements| elements.nth(self.asked));
        extra.map_or(Ok(()), |extra| {
            Err(extra.error(format!("{} has too many elements", self.what)))
        })
    }
}

//! Reads and validates the document.
//!
//! The reference reads it with `serde`'s derived code, so the other spellings which that allows are
//! read too: a list in place of an object, `{"i32": null}` for `"i32"`, and a nested operation's
//! number for its name.

use super::fields::Fields;
use super::json::Json;
use crate::Error;
use rustc_hash::FxHashMap;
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

const SPACES: [(&str, Space); 2] = [("global", Space::Global), ("group", GROUP)];
const SCOPES: [(&str, Scope); 2] = [("workgroup", Scope::Workgroup), ("device", Scope::Device)];
const ORDERS: [(&str, Order); 2] = [("relaxed", Order::Relaxed), ("acq_rel", Order::AcqRel)];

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

    let mut params = Vec::new();
    if let Some(layout) = fields.optional("kernarg_layout")? {
        for entry in list(layout, "kernarg_layout")? {
            params.push(param(entry)?);
        }
    }

    let group_bytes = match fields.optional("group_bytes")? {
        None => 0,
        Some(json) => match json.read() {
            Some(bytes @ 0..=MAX_GROUP_BYTES) => bytes,
            _ => {
                return Err(json.error(format!(
                    "`group_bytes` must be an integer from 0 to {MAX_GROUP_BYTES}"
                )));
            }
        },
    };

    let mut reader = Reader::default();
    let body_json = fields.required("body")?;
    let body = reader.body(body_json, "body", false)?;
    let ends_with_ret = body
        .last()
        .is_some_and(|last| matches!(last.effect, Effect::Ret));
    if !ends_with_ret {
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
    let name = fields.string("name")?;
    let offset = fields.u32("offset")?;
    let size = fields.u32("size")?;
    let kind = fields.string("kind")?;
    fields.finish()?;

    // The reference accepts any kind, so one that is unknown or has the wrong size is mere bytes.
    let kind = if kind == "global_ptr" && size == 8 {
        ParamKind::Buffer(None)
    } else {
        let matches = |cell: &Cell| cell.name() == kind && cell.size() == size;
        ParamKind::Bytes(Cell::ALL.into_iter().find(matches))
    };
    Ok(Param {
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

/// The operation that the field `op` names. Inside `if` or `while`, its number will do.
fn operation_name(tag: Json, nested: bool) -> Result<&'static str, Error> {
    if let Some(name) = OPERATIONS.iter().find(|name| tag.is(name)) {
        return Ok(name);
    }
    if nested
        && let Some(number) = tag.read::<usize>()
        && let Some(name) = OPERATIONS.get(number)
    {
        return Ok(name);
    }
    Err(tag.error(format!(
        "unknown operation; SFIR v1 has {}",
        OPERATIONS.join(", ")
    )))
}

/// Reads statements, and numbers the registers as it meets them.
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
        let entry = self.registers.entry(fields.string(key)?);
        let register = entry.or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        });
        Ok(*register)
    }

    fn statement(&mut self, json: Json, nested: bool) -> Result<Statement, Error> {
        let fields = &mut Fields::new(json, "an operation")?;
        let name = operation_name(fields.required("op")?, nested)?;

        let mut span = json.span();
        let effect = match name {
            "if" | "while" => {
                // Only its condition can fault, and the whole of it may be most of the file.
                let cond = self.register(fields, "cond")?;
                span = fields.last.span();
                self.construct(name, cond, fields)?
            }
            "barrier" if nested => {
                return Err(json
                    .error("SFIR v1 allows no `barrier` inside `if` or `while`; SFIR text does"));
            }
            "barrier" => Effect::Barrier,
            "ret" => Effect::Ret,
            "store_global" => self.store(Space::Global, fields)?,
            "store_group" => self.store(GROUP, fields)?,
            _ => self.assignment(name, fields)?,
        };

        fields.finish()?;
        Ok(Statement { name, span, effect })
    }

    // The functions below ask for fields in the order that a list gives them in.

    fn construct(
        &mut self,
        name: &str,
        cond: Register,
        fields: &mut Fields,
    ) -> Result<Effect, Error> {
        if name == "while" {
            let body = self.body(fields.required("body")?, "body", true)?;
            return Ok(Effect::While { cond, body });
        }

        let then = self.body(fields.required("then_body")?, "then_body", true)?;
        let otherwise = match fields.optional("else_body")? {
            Some(json) => self.body(json, "else_body", true)?,
            None => Vec::new(),
        };
        Ok(Effect::If {
            cond,
            then,
            otherwise,
        })
    }

    fn store(&mut self, space: Space, fields: &mut Fields) -> Result<Effect, Error> {
        let operands = [
            self.register(fields, "addr")?,
            self.register(fields, "src")?,
        ];
        let cell = fields.cell()?;
        Ok(Effect::Store {
            space,
            operands,
            cell,
        })
    }

    /// An operation that writes the register `dst`.
    fn assignment(&mut self, name: &str, fields: &mut Fields) -> Result<Effect, Error> {
        let dst = self.register(fields, "dst")?;
        let query = |query| Effect::Query { dst, query };

        Ok(match name {
            "const" => Effect::Const {
                dst,
                cell: fields.cell()?,
                value: fields.read("value", "an integer from -2^63 to 2^63 - 1")?,
            },
            "global_id" => query(Query::GlobalId(fields.dim()?)),
            "local_id" => query(Query::LocalId(fields.dim()?)),
            "workgroup_id" => query(Query::WorkgroupId(fields.dim()?)),
            "lane_id" => query(Query::LaneId),
            "wave_id" => query(Query::WaveId),
            "wave_size" => query(Query::WaveSize),
            "add" => self.binary(dst, Op::Add, fields)?,
            "sub" => self.binary(dst, Op::Sub, fields)?,
            "mul" => self.binary(dst, Op::Mul, fields)?,
            "and" => self.binary(dst, Op::And, fields)?,
            "cmp_eq" => self.binary(dst, Op::Eq, fields)?,
            "cmp_ne" => self.binary(dst, Op::Ne, fields)?,
            "kernarg_load" => Effect::Kernarg {
                dst,
                offset: fields.u32("offset")?,
                cell: fields.cell()?,
            },
            "load_global" => self.load(dst, Space::Global, fields)?,
            "load_group" => self.load(dst, GROUP, fields)?,
            "atomic_add" => Effect::AtomicAdd {
                dst,
                operands: [
                    self.register(fields, "addr")?,
                    self.register(fields, "src")?,
                ],
                space: fields.one_of("space", SPACES)?,
                sync: Sync {
                    scope: fields.one_of("scope", SCOPES)?,
                    order: fields.one_of("order", ORDERS)?,
                },
            },
            _ => unreachable!("`statement` reads the other `OPERATIONS`"),
        })
    }

    fn binary(&mut self, dst: Register, op: Op, fields: &mut Fields) -> Result<Effect, Error> {
        let operands = [self.register(fields, "lhs")?, self.register(fields, "rhs")?];
        let cell = fields.cell()?;
        Ok(Effect::Binary {
            dst,
            op,
            operands,
            cell,
        })
    }

    fn load(&mut self, dst: Register, space: Space, fields: &mut Fields) -> Result<Effect, Error> {
        let addr = self.register(fields, "addr")?;
        let cell = fields.cell()?;
        Ok(Effect::Load {
            dst,
            space,
            addr,
            cell,
        })
    }
}

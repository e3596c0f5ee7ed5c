//! Seeded random SFIR v1 programs.

use fastrand::Rng;
use serde_json::{Value, json};

pub const ARENA_BYTES: usize = 600;
pub const KERNARG_BYTES: usize = 24;
const REGISTERS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const CONSTANTS: [i64; 10] = [
    0,
    1,
    2,
    3,
    4,
    -1,
    0x7fff_ffff,
    0x8000_0000,
    1 << 32,
    i64::MIN,
];

/// A program that ends. If `sloppy`, it may read unwritten registers and leave its memory.
pub fn program(rng: &mut Rng, sloppy: bool) -> Value {
    let mut writer = Writer { rng, sloppy };
    let mut body = Vec::new();
    for register in REGISTERS {
        if !sloppy || writer.rng.u32(..4) > 0 {
            body.push(writer.source(register));
        }
    }
    body.extend(writer.statements(0));
    for register in &REGISTERS[..3] {
        writer.address(&mut body);
        body.push(json!({"op": "store_global", "addr": "at", "src": register, "ty": "u64"}));
    }
    body.push(json!({"op": "ret"}));
    json!({
        "schema": "softgpu-sfir-v1", "fidelity": "functional", "note": "not_gfx1201_isa_emulation",
        "name": "random", "source_provenance": "", "group_bytes": 300, "body": body,
    })
}

struct Writer<'a> {
    rng: &'a mut Rng,
    sloppy: bool,
}

fn constant(dst: &str, value: i64) -> Value {
    json!({"op": "const", "dst": dst, "ty": "u64", "value": value})
}

fn binary(op: &str, dst: &str, lhs: &str, rhs: &str, ty: &str) -> Value {
    json!({"op": op, "dst": dst, "lhs": lhs, "rhs": rhs, "ty": ty})
}

impl Writer<'_> {
    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn ty(&mut self) -> &'static str {
        self.pick(["i32", "u32", "u64"])
    }

    fn source(&mut self, dst: &str) -> Value {
        let last_offset = KERNARG_BYTES - if self.sloppy { 6 } else { 8 };
        match self.rng.u32(..6) {
            0 => json!({"op": "const", "dst": dst, "ty": self.ty(), "value": self.pick(CONSTANTS)}),
            1 => {
                json!({"op": "kernarg_load", "dst": dst, "ty": self.ty(), "offset": self.rng.usize(..=last_offset)})
            }
            2 => {
                json!({"op": self.pick(["lane_id", "lane_id", "wave_id", "wave_size"]), "dst": dst})
            }
            _ => {
                let op = self.pick(["global_id", "global_id", "local_id", "workgroup_id"]);
                json!({"op": op, "dst": dst, "dim": self.pick([0, 0, 0, 1, 2])})
            }
        }
    }

    /// Leaves in `at` an address inside both memories: an id times a stride, or anything.
    fn address(&mut self, out: &mut Vec<Value>) {
        let mut from = self.pick(REGISTERS);
        if self.rng.bool() {
            out.push(json!({"op": self.pick(["global_id", "local_id", "lane_id"]), "dst": "at", "dim": 0}));
            out.extend([
                constant("k", self.pick([4, 4, 8, 1])),
                binary("mul", "at", "at", "k", self.ty()),
            ]);
            from = "at";
        }
        out.extend([
            constant("k", 255),
            binary("and", "at", from, "k", self.ty()),
        ]);
    }

    fn statements(&mut self, depth: u32) -> Vec<Value> {
        let mut out = Vec::new();
        for _ in 0..self.rng.u32(if depth == 0 { 3..12 } else { 0..4 }) {
            self.statement(&mut out, depth);
        }
        out
    }

    fn statement(&mut self, out: &mut Vec<Value>, depth: u32) {
        let ([dst, lhs, rhs], ty) = ([(); 3].map(|()| self.pick(REGISTERS)), self.ty());
        let statement = match self.rng.u32(..16) {
            0 => self.source(dst),
            1..5 => {
                self.address(out);
                let addr = if self.sloppy && self.rng.bool() {
                    lhs
                } else {
                    "at"
                };
                let op = self.pick([
                    "load_global",
                    "store_global",
                    "load_group",
                    "store_group",
                    "atomic_add",
                ]);
                json!({
                    "op": op, "dst": dst, "addr": addr, "src": rhs, "ty": ty, "space": self.pick(["global", "group"]),
                    "scope": self.pick(["workgroup", "device"]), "order": self.pick(["relaxed", "acq_rel"]),
                })
            }
            5..8 if depth < 3 => {
                out.extend([
                    constant("k", self.pick([1, 2, 5, 1 << 32])),
                    binary("and", "k", lhs, "k", "u64"),
                ]);
                let (then, otherwise) = (self.statements(depth + 1), self.statements(depth + 1));
                json!({"op": "if", "cond": self.pick(["k", "k", rhs]), "then_body": then, "else_body": otherwise})
            }
            8 if depth < 3 => {
                let counter = &format!("n{depth}");
                out.extend([constant("k", 3), binary("and", counter, lhs, "k", ty)]);
                let mut body = self.statements(depth + 1);
                body.extend([constant("k", 1), binary("sub", counter, counter, "k", ty)]);
                let flag = &format!("more{depth}");
                let test = [constant("k", 0), binary("cmp_ne", flag, counter, "k", ty)];
                out.extend(test.clone());
                body.extend(test);
                json!({"op": "while", "cond": self.pick([counter, flag]), "body": body})
            }
            9 if depth == 0 && self.rng.u32(..8) > 0 => json!({"op": "barrier"}),
            9 => json!({"op": "ret"}),
            _ => binary(
                self.pick(["add", "add", "sub", "mul", "and", "cmp_eq", "cmp_ne"]),
                dst,
                lhs,
                rhs,
                ty,
            ),
        };
        out.push(statement);
    }
}

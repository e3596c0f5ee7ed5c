//! Prints a matrix product.

use super::{Printer, Shown};
use crate::text::scope::TextType;
use crate::text::words::MATRIX_PRODUCT;
use wavejit_ir::matrix::{Line, MatrixProduct};
use wavejit_ir::{Type, Value};

fn list(items: impl IntoIterator<Item = String>) -> String {
    format!("({})", Vec::from_iter(items).join(", "))
}

fn lines(lines: &[Line]) -> String {
    let spell = |line: &Line| format!("{}:{}", line.group, line.index);
    list(lines.iter().map(spell))
}

impl Printer<'_> {
    pub(super) fn matrix(&mut self, product: &MatrixProduct, args: &[Value], results: &[Value]) {
        let operands = product.split(args);
        let ty = product.sum_type();
        let mut values = |values: &[Value], ty| list(values.iter().map(|&v| self.operand(v, ty)));
        let [a, b] = operands.factors.map(|dwords| values(dwords, Type::U32));
        let addends = values(operands.addends, ty);

        let names = list(results.iter().map(|result| {
            let name = self.fresh();
            self.shown[result.index()] = Shown::Variable(name.as_str().into(), TextType::Plain(ty));
            name
        }));

        let [a_type, b_type] = product.factors.map(|element| element.name());
        let (rows, terms) = (lines(&product.rows), lines(&product.terms));
        let sparse = if product.is_sparse { " sparse" } else { "" };
        let flushed = if product.flushes { " flushed" } else { "" };
        self.line(&format!(
            "{MATRIX_PRODUCT} {names} = {a_type} {a}, {b_type} {b}, {addends}, \
             rows {rows}, terms {terms}{sparse}{flushed}"
        ));
    }
}

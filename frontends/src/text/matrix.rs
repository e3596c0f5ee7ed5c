//! Reads a matrix product, which is the one statement with several results.

use super::body::Parser;
use super::lexer::Parsed;
use super::scope::TextType;
use super::words::MATRIX_PRODUCT;
use wavejit_ir::matrix::{Element, Line, MatrixProduct};
use wavejit_ir::{Type, Value};

impl Parser<'_, '_> {
    /// `unstable_matrix_product (D) = TYPE (A), TYPE (B), (C), rows (LINES), terms (LINES)`, and
    /// perhaps `sparse` and `flushed`.
    pub fn matrix_product(&mut self) -> Parsed<()> {
        self.locate(MATRIX_PRODUCT);
        let keyword = self.tokens.take();
        let names = self.list(|parser| parser.tokens.name())?;
        self.tokens.expect("=")?;

        let (a_type, a) = self.factor()?;
        let (b_type, b) = self.factor()?;
        let sum_type = a_type.sum_type();
        let addends = self.list(|parser| parser.value(sum_type))?;
        let product = MatrixProduct {
            factors: [a_type, b_type],
            rows: self.lines("rows")?,
            terms: self.lines("terms")?,
            is_sparse: self.tokens.eat("sparse"),
            flushes: self.tokens.eat("flushed"),
        };

        if let Err(reason) = product.check() {
            return keyword.refuse(reason);
        }
        for (what, given, needed) in [
            ("dwords of A", a.len(), product.factor_dwords(0)),
            ("dwords of B", b.len(), product.factor_dwords(1)),
            ("addends", addends.len(), product.result_count()),
            ("results", names.len(), product.result_count()),
        ] {
            if given != needed {
                return keyword.refuse(format!(
                    "these rows and terms need {needed} {what}, but there are {given}"
                ));
            }
        }

        let results = self.b.matrix(product, &[a, b, addends].concat());
        for (name, result) in names.into_iter().zip(results) {
            self.scope
                .declare_variable(&mut self.b, name, result, TextType::Plain(sum_type))?;
        }
        Ok(())
    }

    /// `TYPE (DWORD, ...),`.
    fn factor(&mut self) -> Parsed<(Element, Vec<Value>)> {
        let element = self.tokens.choice("a type of element", Element::NAMED)?;
        let dwords = self.list(|parser| parser.value(Type::U32))?;
        self.tokens.expect(",")?;
        Ok((element, dwords))
    }

    /// `, WORD (GROUP:INDEX, ...)`.
    fn lines(&mut self, word: &str) -> Parsed<Vec<Line>> {
        self.tokens.expect(",")?;
        self.tokens.expect(word)?;
        self.list(|parser| {
            let group = parser.tokens.count(0..=u8::MAX.into(), "a group")? as u8;
            parser.tokens.expect(":")?;
            let index = parser.tokens.count(0..=u8::MAX.into(), "an index")? as u8;
            Ok(Line { group, index })
        })
    }

    /// `(ITEM, ...)`.
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.tokens.expect("(")?;
        let mut items = vec![item(self)?];
        while self.tokens.eat(",") {
            items.push(item(self)?);
        }
        self.tokens.expect(")")?;
        Ok(items)
    }
}

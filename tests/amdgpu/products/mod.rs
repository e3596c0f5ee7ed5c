//! Runs `listing.txt`: every matrix instruction against a plain product, through `sources/products.S`.

mod layout;

use crate::{EVERY_WIDTH, listing, small_floats};
use half::{bf16, f16};
use layout::{Layout, Place};
use std::array::from_fn;
use wavejit::Grid;
use wavejit_frontends::amdgpu::{Isa, Support};

const LISTING: &str = include_str!("listing.txt");
const SLOT_FILLERS: [u32; 2] = [0xbf8e_004d, 0xbf83_004d];

/// A lane's registers, and the first of each operand.
type Record = [u32; 52];
const C: usize = 0;
const A: usize = 32;
const B: usize = 40;
const SELECTORS: usize = 48;

/// Whether `name` is a matrix instruction. Each that runs has a line in the listing.
pub fn covers(name: &str) -> bool {
    ["v_mfma_", "v_smfmac_", "v_wmma_", "v_swmmac_"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// A line of the listing.
struct Case {
    gpu: &'static str,
    lanes: usize,
    text: &'static str,
    /// What follows its ` / `, if it has one.
    values: Option<&'static str>,
    code: Vec<u32>,
}

fn cases() -> impl Iterator<Item = Case> {
    listing(LISTING).map(|(line, code)| {
        let (target, rest) = line.split_once(' ').unwrap();
        let (gpu, lanes) = target.split_once('-').unwrap();
        let mut parts = rest.splitn(2, " / ");
        Case {
            gpu,
            lanes: lanes.parse().unwrap(),
            text: parts.next().unwrap(),
            values: parts.next(),
            code,
        }
    })
}

impl Case {
    fn isa(&self) -> Isa {
        match self.gpu {
            "gfx90a" => Isa::Gfx90a,
            "gfx942" => Isa::Gfx942,
            "gfx1100" => Isa::Gfx11,
            _ => Isa::Gfx12,
        }
    }

    fn name(&self) -> &'static str {
        self.text.split(' ').next().unwrap()
    }

    /// The number after `name:`, or the bits of the list there. It is 0 if the modifier is absent.
    fn modifier(&self, name: &str) -> usize {
        let value = |word: &'static str| word.strip_prefix(name)?.strip_prefix(':');
        let value = self.text.split(' ').find_map(value).unwrap_or("0");
        let bits = || {
            value
                .trim_matches(['[', ']'])
                .rsplit(',')
                .collect::<String>()
        };
        value
            .parse()
            .unwrap_or_else(|_| usize::from_str_radix(&bits(), 2).unwrap())
    }

    /// The formats of A, B and C, and the layout, which the mnemonic spells out.
    fn formats(&self) -> ([Format; 3], Layout) {
        let words: Vec<_> = self.name().trim_end_matches("_1k").split('_').collect();
        let mut shape = words[3].splitn(3, 'x').skip(1);
        let size: usize = shape.next().unwrap().parse().unwrap();
        let rest = shape.next().unwrap();
        let (depth, joined) = rest.split_at(rest.find(char::is_alphabetic).unwrap_or(rest.len()));
        let depth: usize = depth.parse().unwrap();

        // gfx90a's mnemonics end in the type, without an underscore, and do not count the blocks.
        let mut types: Vec<_> = words[4..].iter().copied().chain([joined]).collect();
        types.retain(|word| !word.is_empty() && !word.ends_with('b'));
        let formats = [types[0], types[types.len() - 1], words[2]];
        let formats = formats.map(|name| Format::new(name, self.isa()));

        let registers = self.text.split(['[', ':', ']']).nth(2).unwrap();
        let sums = (registers.parse::<usize>().unwrap() + 1) * 32 / formats[2].bits;
        let blocks = if self.isa().is_gfx9() {
            sums * 64 / (size * size)
        } else {
            1
        };
        let layout = Layout {
            isa: self.isa(),
            lanes: self.lanes,
            size,
            depth,
            blocks,
            factor_bits: formats[0].bits,
            sum_bits: formats[2].bits,
            is_sparse: words[1].starts_with('s'),
        };
        (formats, layout)
    }

    /// What each device makes of these registers.
    fn run(&self, before: &[Record]) -> Vec<wavejit::Result<Vec<Record>>> {
        let name = format!("products-{}-{}.hsaco", self.gpu, self.lanes);
        let mut object = std::fs::read(crate::path(&name)).unwrap();
        let dwords = object.as_chunks_mut().0.iter_mut();
        let slot = dwords.filter(|dword| SLOT_FILLERS.contains(&u32::from_le_bytes(**dword)));
        for (dword, code) in slot.zip(&self.code) {
            *dword = code.to_le_bytes();
        }

        let run_on = |device: &wavejit::Device| {
            let records = device.upload(before.as_flattened())?;
            let kernel = device.load_bytes("probe", object.clone())?.only_kernel()?;
            kernel.launch(Grid::groups(1, self.lanes), (&records,))?;
            Ok(records.read()?.as_chunks().0.to_vec())
        };
        EVERY_WIDTH.iter().map(run_on).collect()
    }
}

/// A type of element.
#[derive(Clone, Copy)]
struct Format {
    name: &'static str,
    bits: usize,
    isa: Isa,
}

impl Format {
    fn new(name: &'static str, isa: Isa) -> Self {
        let bits = name
            .trim_start_matches(char::is_alphabetic)
            .parse()
            .unwrap();
        Self { name, bits, isa }
    }

    /// The bits of a small integer.
    fn encode(self, value: i32) -> u64 {
        match self.name {
            "f64" => f64::from(value).to_bits(),
            "f32" | "xf32" => (value as f32).to_bits().into(),
            "f16" => f16::from_f32(value as f32).to_bits().into(),
            "bf16" => bf16::from_f32(value as f32).to_bits().into(),
            // MI300's formats have a bias that is greater by 1.
            "fp8" | "bf8" => {
                let scale = if self.isa == Isa::Gfx942 { 2 } else { 1 };
                small_floats::encode(self.name, value * scale).into()
            }
            _ => value as u64 & ((1 << self.bits) - 1),
        }
    }

    /// Writes an element of the operand whose registers start at `first`.
    fn put(self, records: &mut [Record], first: usize, (lane, index): Place, value: i32) {
        let bits = self.encode(value);
        let (register, shift) = (first + index * self.bits / 32, index * self.bits % 32);
        let record = &mut records[lane];
        if self.bits == 64 {
            record[register..][..2].copy_from_slice(&[bits as u32, (bits >> 32) as u32]);
        } else {
            let mask = u32::MAX >> (32 - self.bits) << shift;
            record[register] = record[register] & !mask | (bits as u32) << shift;
        }
    }
}

/// The lane from which `blgp` takes what `lane` would hold of B.
fn lane_of_b(blgp: usize, lane: usize) -> usize {
    match blgp {
        0 => lane,
        1 => lane % 32,
        2 => lane % 32 + 32,
        3 => (lane + 16) % 64,
        _ => lane % 16 + 16 * (blgp - 4),
    }
}

/// Registers with random matrices of small integers, and what the instruction must make of them.
fn example(case: &Case, random: &mut fastrand::Rng) -> [Vec<Record>; 2] {
    let (formats, layout) = case.formats();
    let Layout { size, depth, .. } = layout;
    let high_half = case.modifier("op_sel") >> 2;

    // Whatever is not written below is noise, which must be neither read nor changed.
    let mut before = Vec::from_iter((0..case.lanes).map(|_| from_fn(|_| random.u32(..))));
    let mut values = |format: Format, source: usize| -> Vec<[i32; 32]> {
        let is_signed = case.modifier("neg_lo") >> source & 1 != 0;
        let range = match format.name {
            "iu4" if is_signed => -8..8,
            "iu4" => 0..16,
            "iu8" if !is_signed => 0..256,
            "iu8" | "i8" => -128..128,
            _ => -3..4,
        };
        Vec::from_iter((0..case.lanes).map(|_| from_fn(|_| random.i32(range.clone()))))
    };
    let [a, b, c] = [0, 1, 2].map(|source| values(formats[source], source));
    let sign = |source: usize| 1 - 2 * (case.modifier("neg") >> source & 1) as i32;
    let (product_sign, addend_sign) = (sign(0) * sign(1), sign(2));
    let [cbsz, abid, blgp] = ["cbsz", "abid", "blgp"].map(|name| case.modifier(name));

    // The selectors' register has several sets.
    let key = case.modifier("index_key") + if cbsz == 0 { abid } else { 0 };
    let selectors: Vec<_> = before
        .iter()
        .map(|record: &Record| record[SELECTORS])
        .collect();
    let selector = |(lane, index): Place| {
        let per_set = layout.stored(0, depth / 2 - 1).1 + 1;
        (selectors[lane] >> (2 * (key * per_set + index)) & 3) as usize
    };

    // Each lane's elements of A and of B that some sum reads.
    let mut factors = [[[None; 32]; 64]; 2];
    let mut sums = Vec::new();
    for element in 0..layout.blocks * size * size {
        let (block, i, j) = (
            element / (size * size),
            element / size % size,
            element % size,
        );
        let (lane, index) = layout.sum(block, i, j);
        formats[2].put(&mut before, C, (lane, index + high_half), c[lane][index]);

        // On gfx11, the lanes that have a sum need their own copies of its factors.
        let copy = if layout.isa == Isa::Gfx11 {
            lane / 16 * 16
        } else {
            0
        };
        let mut sum = addend_sign * c[lane][index];
        for k in 0..if layout.is_sparse { depth / 2 } else { depth } {
            let (left, row_of_b) = match layout.is_sparse {
                true => (
                    layout.stored(i, k),
                    k / 2 * 4 + selector(layout.stored(i, k)),
                ),
                false => (layout.factor(block >> cbsz << cbsz | abid, k, i), k),
            };
            let right = layout.factor(block, row_of_b, j);
            let right = (lane_of_b(blgp, right.0), right.1);

            sum += product_sign * a[left.0][left.1] * b[right.0][right.1];
            factors[0][left.0 + copy][left.1] = Some(a[left.0][left.1]);
            factors[1][right.0 + copy][right.1] = Some(b[right.0][right.1]);
        }
        sums.push(((lane, index + high_half), sum));
    }

    for (side, first) in [A, B].into_iter().enumerate() {
        for (lane, elements) in factors[side].iter().enumerate() {
            for (index, value) in elements.iter().enumerate() {
                if let Some(value) = *value {
                    formats[side].put(&mut before, first, (lane, index), value);
                }
            }
        }
    }

    let mut after = before.clone();
    for (place, sum) in sums {
        formats[2].put(&mut after, C, place, sum);
    }
    [before, after]
}

#[test]
fn every_instruction_makes_the_plain_product() {
    let mut random = fastrand::Rng::with_seed(3);
    for case in cases().filter(|case| case.values.is_none()) {
        let [before, expected] = example(&case, &mut random);
        let what = format!("{} on {} in a wave of {}", case.text, case.gpu, case.lanes);
        for after in case.run(&before) {
            let after = after.unwrap_or_else(|error| panic!("{what}: {}", error.render()));
            for (lane, (found, expected)) in after.iter().zip(&expected).enumerate() {
                assert_eq!(found, expected, "lane {lane} of {what}");
            }
        }
    }
}

#[test]
fn corners_give_their_bits() {
    let hex = |digits| u32::from_str_radix(digits, 16).unwrap();
    for case in cases() {
        let Some(values) = case.values else { continue };
        let (inputs, expected) = values.split_once(" / ").unwrap();

        let mut before = vec![[0; _]; case.lanes];
        for (first, digits) in [A, B, C, SELECTORS].into_iter().zip(inputs.split(' ')) {
            before[0][first] = hex(digits);
        }
        for after in case.run(&before) {
            let is_right = match (&after, expected) {
                (Ok(after), "nan") => f32::from_bits(after[0][C]).is_nan(),
                (Ok(after), _) => format!("{:x}", after[0][C]) == expected,
                (Err(error), _) => expected.len() > 8 && error.render().contains(expected),
            };
            let found = after.map(|after| after[0][C]);
            assert!(
                is_right,
                "{} on {}: {values}: {found:x?}",
                case.text, case.gpu
            );
        }
    }
}

#[test]
fn the_listing_has_every_matrix_instruction() {
    for isa in Isa::ALL {
        for (name, support) in isa.instructions().filter(|(name, _)| covers(name)) {
            let is_listed = |case: Case| case.isa() == isa && case.name() == name;
            assert_ne!(support, Support::Unsupported, "{name}");
            assert!(cases().any(is_listed), "{name} on {}", isa.name());
        }
    }
}
